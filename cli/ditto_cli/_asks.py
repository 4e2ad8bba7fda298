"""Shows an ask. A model wrote much of it, so each part stays on its own line and hides nothing."""

import json
import time

from ditto_activities import Settings, Stores
from ditto_runtime import Approval, Artifact, Signoff
from ditto_runtime._internal import ARGUMENT_BYTES, clipped, escaped, size

from ._lines import Line
from ._output import dittoctl


def describe_ask(approval: Approval, task_id: str, tenant: str, *, full: bool = False) -> Line:
    """With `full`, the ask has come from `in_full`, and nothing is cut."""
    arguments = approval.arguments if full or approval.whole else clipped(approval.arguments)
    text = escaped(json.dumps(arguments, ensure_ascii=False))
    notes = []
    if approval.task_id:
        notes.append(f"The child task {escaped(approval.task_id)} makes this call.")
    if approval.refused_edit:
        notes.append(f"An edit was refused. {escaped(approval.refused_edit)}")
    if approval.changed:
        notes.append("A gate or a validator changed the call. These arguments are the ones that will run.")
    if not full and is_clipped(approval):
        notes.append(f"Clipped. See all of it with: {dittoctl('status', task_id, '--full', tenant=tenant)}")
    answers = [dittoctl(answer, task_id, approval.id, tenant=tenant) for answer in ("approve", "deny")]
    return [
        (f"{approval.tool} waits for approval: ", "bold yellow"),
        f"{escaped(approval.prompt)}\n  {text}",
        *[(f"\n  {note}", "yellow") for note in notes],
        *[(f"\n  {answer}", "dim") for answer in answers],
    ]


def describe_signoff(key: str, signoff: Signoff) -> str:
    approved = "edited and approved" if signoff.edited else "approved"
    verb = "denied" if signoff.verdict == "ask_denied" else approved
    who = f" by {signoff.by}" if signoff.by else ""
    when = time.strftime(" at %F %T %z", time.localtime(signoff.at)) if signoff.at else ""
    why = f": {signoff.reason}" if signoff.reason else "."
    return escaped(f"{key} was {verb}{who}{when}{why}")


def is_clipped(approval: Approval) -> bool:
    return approval.whole is not None or clipped(approval.arguments) != approval.arguments


async def in_full(approval: Approval, settings: Settings, tenant: str) -> Approval:
    """Fetch what history had no room for."""
    stored: Artifact | str | None = approval.whole
    match approval.arguments:
        # So the first release gave a long call. A model cannot imitate it, since that size now comes with `whole`.
        case {"stored_call": str(sha256)} if stored is None and size(approval.arguments) > ARGUMENT_BYTES:
            stored = sha256
    if stored is None:
        return approval
    async with await Stores.open(settings) as stores:
        whole = json.loads(await stores.artifacts(tenant).get(stored))
    prompt = whole.get("prompt", approval.prompt)
    return approval.model_copy(update={"arguments": whole["arguments"], "prompt": prompt, "whole": None})
