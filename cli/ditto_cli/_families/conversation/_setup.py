"""Works out which application and setup `dittoctl chat` means, from its flags and from earlier turns."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import click

from ditto_cli._loading import defined_in
from ditto_runtime import DittoError
from ditto_workflows.conversation import Application, Setup


def find_application(modules: Sequence[ModuleType]) -> Application[Any, Any]:
    found = {each.name: each for each in defined_in(modules, Application)}
    if len(found) != 1:
        has = ", ".join(found) or "none"
        raise DittoError("LOAD_FAILED", f"--app needs one Application at the top level, and this has {has}.")
    return found.popitem()[1]


def opening_fields(application: Application[Any, Any], opening: dict[str, Any] | None) -> dict[str, Any]:
    """Give what the conversation was opened with, for the flags to be laid over. The workflow refuses changes."""
    if opening and opening["application"] != application.name:
        raise DittoError(
            "TASK_CONFLICT",
            f"This conversation belongs to the application {opening['application']}, not {application.name}. "
            "Name the same --app on every turn, or use a new ID.",
        )
    return dict(opening["input"]) if opening else {}


def make_setup(application: Application[Any, Any], fields: dict[str, Any]) -> Setup:
    flags = {"sources": "--source", "mode": "--mode"}
    known = application.setup.model_fields
    for name, flag in flags.items():
        if name in fields and name not in known:
            raise click.UsageError(f"The application {application.name} takes no {flag}.")
        if name not in fields and name in known and known[name].is_required():
            raise click.UsageError(f"The application {application.name} needs {flag} on its first turn.")
    setup: Setup = application.setup.model_validate(fields)
    return setup
