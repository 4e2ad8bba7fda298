"""Firings: the runs that a Schedule or a cron starts. All get the same input, so each needs an ID of its own.

A firing's ID comes from the run ID of its first attempt. The run records it as a patch, which Temporal copies to the
search attribute `TemporalChangeVersion`. So clients find a firing under any workflow ID, and nobody has to register
a search attribute.
"""

import re

from temporalio.common import SearchAttributeKey, TypedSearchAttributes

from ._values import digest

PATCH = "ditto.task-identity"
"""Marks a run whose ID and tenant were checked at its start. The first release checked neither."""
PATCHES = SearchAttributeKey.for_keyword_list("TemporalChangeVersion")
INHERIT_ID = "TASK.INHERIT_ID"

_SCHEDULE = SearchAttributeKey.for_keyword("TemporalScheduledById")
_MARK = "ditto.firing/"


def is_scheduled(attributes: TypedSearchAttributes) -> bool:
    return attributes.get(_SCHEDULE) is not None


def firing_id(task_id: str, run_id: str) -> str:
    """At most 64 characters, which a conversation allows and which leaves room to name children after it."""
    return f"{task_id[:47]}-{digest(run_id)[:16]}"


def may_be_firing(task_id: str) -> bool:
    return re.fullmatch(r"[\w-]{1,47}-[0-9a-f]{16}", task_id, re.ASCII) is not None


def mark(tenant: str, task_id: str) -> str:
    """Name the patch by which a run says which firing it belongs to."""
    return f"{_MARK}{tenant}/{task_id}"


def marked(attributes: TypedSearchAttributes) -> tuple[str, str] | None:
    """Give the tenant and the ID of the firing that a run belongs to."""
    for patch in attributes.get(PATCHES) or ():
        if patch.startswith(_MARK):
            tenant, _, task_id = patch.removeprefix(_MARK).partition("/")
            return tenant, task_id
    return None
