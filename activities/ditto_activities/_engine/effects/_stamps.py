"""What a tool's activity leaves in history about its receipt, so that a lost one can be rebuilt with no tool's code.

A stamp omits what the activity's input says. History has no input of a local activity, so its stamp is whole.
"""

import json
from typing import Any

from pydantic import JsonValue

from ditto_runtime import Artifact, Artifacts
from ditto_runtime._internal import Step, ToolRequest, json_text

from ..stores._receipt import Receipt

_INLINE_CHARACTERS = 1000
_NOT_STAMPED = {"key", "arguments", "result", "note", "created_at", "running", "unsent"}


def implied(step: Step, request: ToolRequest) -> dict[str, Any]:
    """Give the fields that a call's receipt usually has, and whose it is."""
    return {
        "tenant": step.tenant,
        "store": step.store,
        "task": step.task,
        "step": step.path,
        "tool": request.call.name,
        "transcript": request.transcript or "",
        "state": "done",
        "fence": 1,
    }


async def stamp(
    receipt: Receipt, step: Step, request: ToolRequest, artifacts: Artifacts, *, is_local: bool
) -> dict[str, JsonValue]:
    fields: dict[str, Any] = {"tenant": step.tenant, "store": step.store, "transcript": receipt.transcript}
    fields |= {
        "fence": receipt.fence,
        **receipt.model_dump(mode="json", exclude=_NOT_STAMPED, exclude_defaults=True),
    }
    is_changed = receipt.arguments != await given_arguments(request, artifacts)  # A gate may add a secret.
    if is_changed or (is_local and len(json_text(receipt.arguments)) > _INLINE_CHARACTERS):
        stored = await artifacts.put(json_text(receipt.arguments), "application/json")
        fields["sent"] = stored.model_dump(mode="json")
    elif is_local:
        fields["arguments"] = receipt.arguments
    known = {} if is_local else implied(step, request)
    return {name: value for name, value in fields.items() if name not in known or known[name] != value}


async def given_arguments(request: ToolRequest, artifacts: Artifacts) -> JsonValue:
    """Give the arguments as the caller wrote them."""
    arguments = await read_json(request.arguments, artifacts) if request.arguments else request.call.arguments
    return {} if arguments is None else arguments


async def read_json(stored: Artifact, artifacts: Artifacts) -> JsonValue:
    value: JsonValue = json.loads(await artifacts.get(stored))
    return value
