"""A Loop that makes the calls it is given, as a model or as a Graph would, each under a key of its own."""

import asyncio

from pydantic import BaseModel, JsonValue
from temporalio import workflow

from ditto_runtime import (
    Builder,
    DittoError,
    Loop,
    Ref,
    Task,
    ToolCall,
    ToolContract,
    ToolDispatchResult,
    ToolOutput,
    graph,
)


class Call(BaseModel):
    tool: str
    arguments: JsonValue = None
    by_model: bool = True
    allow: list[str] | None = None


class Plan(BaseModel):
    calls: list[Call]
    together: bool = False
    until_success: bool = False

    def identity(self):
        """Any plan may be run under a known ID, as if the Loop's code had changed."""
        return "any"


@graph("test.chosen")
def chosen(g: Builder[Call]) -> Ref[ToolDispatchResult]:
    call = g.input.map(lambda call: ToolCall(id="c1", name=call.tool, arguments=call.arguments))
    return g.call("call", call, allow=g.input.map(lambda call: call.allow or [call.tool]))


@graph("test.named")
def named(g: Builder[Call]) -> Ref[ToolOutput]:
    contract = g.input.map(lambda call: ToolContract(call.tool, dict, ToolOutput))
    return g.tool("call", contract, g.input.map(lambda call: call.arguments))


async def make(loop, call, key):
    if call.by_model:
        return await loop.run(chosen, call, key=key)
    try:
        output, code = await loop.run(named, call, key=key), None
    except DittoError as error:
        output, code = ToolOutput.error(error.message), error.code
        loop.checkpoint(key)
    status = {None: "success", "OUTCOME_UNKNOWN": "unknown"}.get(code, "failed")
    return ToolDispatchResult(
        tool_call_id="", resolved_tool_name=call.tool, status=status, output=output, code=code
    )


@workflow.defn(name="test.calls")
class Calls:
    @workflow.run
    async def run(self, task: Task[Plan]) -> list[ToolDispatchResult]:
        loop, plan, results = Loop(task), task.input, []
        if plan.together:
            return await asyncio.gather(*(make(loop, call, f"s{n}") for n, call in enumerate(plan.calls)))
        for number, call in enumerate(plan.calls):
            results.append(await make(loop, call, f"s{number}"))
            if plan.until_success and not results[-1].is_error:
                break
        return results


async def start(ditto, *calls, together=False, until_success=False, layout="inline", **options):
    plan = Plan(calls=list(calls), together=together, until_success=until_success)
    return await ditto.start(Calls.run, plan, layout=layout, **options)


async def run(ditto, *calls, **options):
    return await (await start(ditto, *calls, **options)).result()


async def one(ditto, tool, arguments=None, *, by_model=True, allow=None, **options):
    [result] = await run(
        ditto, Call(tool=tool, arguments=arguments, by_model=by_model, allow=allow), **options
    )
    return result


async def each(scenario, cases):
    """Run a scenario for all cases at once, and name the cases that fail."""

    async def named_case(case):
        try:
            await scenario(*case)
        except Exception as error:
            error.add_note(f"In the case {case}")
            raise

    outcomes = await asyncio.gather(*map(named_case, cases), return_exceptions=True)
    if errors := [outcome for outcome in outcomes if outcome is not None]:
        raise errors[0] if len(errors) == 1 else ExceptionGroup("Several cases failed", errors)
