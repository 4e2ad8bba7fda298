"""Tells a model what came of its sub-agent: the answer, or why there is none and what was done all the same."""

from collections.abc import Sequence

from ditto_activities._engine._parts import by_reference
from ditto_activities._engine._services import Services
from ditto_activities._engine.events._publisher import entry_for
from ditto_activities._engine.stores._memos import Memos
from ditto_activities._engine.stores._receipts import Receipt
from ditto_runtime import ResultEvent, ToolContext, ToolDispatchResult, ToolOutput, digest, tool
from ditto_runtime._internal import Step, compact_json, start_of
from ditto_workflows.agent._internal import REPORT, Reporting

_CALLS_LISTED = 20
_ARGUMENT_CHARACTERS = 240
_UNKNOWN = (
    "It is not known whether these calls of the agent took effect. Do not assume either, or repeat one:"
)
_DONE = "These calls of the agent took effect, and were not undone:"


@tool(REPORT, effect="read", controller_only=True, fresh=True)
async def report(reporting: Reporting, ctx: ToolContext) -> ToolDispatchResult:
    """The effects come from the receipts of the child's whole tree, whatever its model said of them."""
    services, call = Services.of(ctx), reporting.call
    assert call.task_id is not None
    receipts = await services.stores.receipts(ctx.tenant)._of_tree(call.task_id)
    effects = [each for each in receipts if not (each.result and each.result.task_id)]
    unknown = _listed(_UNKNOWN, [each for each in effects if each.state in ("unknown", "claimed")])
    done = _listed(_DONE, [each for each in effects if each.state == "done"])
    status, code = "success", None
    if reporting.turns is None:
        status, code = "failed", "SUBAGENT_STOPPED"
        stopped = f"The agent stopped before it had an answer. {reporting.why_not}"
        texts = [stopped, unknown, done] if unknown or done else [f"{stopped} It has changed nothing."]
    else:
        answer = (await reporting.turns.load(ctx.artifacts))[-1].text
        # The warning comes first, since a long result loses its end.
        texts = [unknown, f"The agent's answer:\n{answer}"] if unknown else [answer]
    if unknown:
        status, code = "unknown", "OUTCOME_UNKNOWN"
    text = await by_reference("\n\n".join(filter(None, texts)), ctx.artifacts)
    output = ToolOutput(payload=text, is_error=code is not None)
    result = call.model_copy(update={"status": status, "code": code, "output": output})
    await _publish(result, ctx)
    return result


async def _publish(result: ToolDispatchResult, ctx: ToolContext) -> None:
    """Give readers the call's result. Under this name, a re-run that finds the same one adds no event."""
    services, step = Services.of(ctx), ctx.get_extension(Step)
    assert step is not None
    name = f"report/{step.path}/{digest(result.model_dump(mode='json'))[:32]}"
    events = entry_for(step, ResultEvent(result=result))
    await Memos(services.stores.memory, step).put(name, result.task_id, events=events)
    services.events.saved(step)


def _listed(heading: str, receipts: Sequence[Receipt]) -> str:
    lines = [
        f"{each.tool} {start_of(compact_json(each.arguments), _ARGUMENT_CHARACTERS)}"
        for each in receipts[:_CALLS_LISTED]
    ]
    if len(receipts) > _CALLS_LISTED:
        lines.append(f"And {len(receipts) - _CALLS_LISTED:,} more.")
    return "\n".join([heading, *lines]) if lines else ""
