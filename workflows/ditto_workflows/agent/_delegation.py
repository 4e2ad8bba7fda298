"""Runs an agent's sub-agents as child tasks, on shares of its budget."""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import Any, Self, TypeGuard, TypeVar

from temporalio import exceptions

from ditto_runtime import (
    Artifact,
    Builder,
    ContextItem,
    DittoError,
    Loop,
    Ref,
    Spent,
    Stored,
    Task,
    ToolContract,
    ToolDispatchResult,
    ToolOutput,
    Value,
    graph,
)
from ditto_runtime._internal import Envelope, Run, child_task, detail, observation

from ._delegate import Ticket
from ._request import Budget
from ._result import AgentResult, Tally, Turn
from ._transcript import as_item, outcome_of

Limit = TypeVar("Limit", int, float)
Result = ContextItem | BaseException

_NO_BUDGET = (
    "Not started, because too little of your budget is left to share among {count} agent(s). "
    "Delegate less at once, or answer with what you have."
)


class Allowance(Envelope):
    """What an agent can spare for sub-agents. Money is not here: a tree's model calls share its caps in SQL."""

    steps: int
    actions: int | None = None
    tokens: int | None = None
    deadline: float | None = None
    """In seconds since the epoch."""
    saved_only: bool = False
    """The parent only goes through what earlier runs did, and so does the child."""

    def share(self, count: int) -> Self | None:
        """Divide it beforehand, so that parallel children cannot pass it together. None if a share allows no call."""
        limits = {"steps": self.steps, "actions": self.actions, "tokens": self.tokens}
        shares = {name: limit // count for name, limit in limits.items() if limit is not None}
        if shares["steps"] < 1 or shares.get("tokens", 1) < 1:
            return None
        return self.model_copy(update=shares)

    def bound(self, budget: Budget) -> Budget:
        lowered = {
            "max_steps": min(budget.max_steps, self.steps),
            "max_actions": least(budget.max_actions, self.actions),
            "max_tokens": least(budget.max_tokens, self.tokens),
        }
        return budget.model_copy(update=lowered)


def least(*limits: Limit | None) -> Limit | None:
    return min((limit for limit in limits if limit is not None), default=None)


class Assignment(Envelope):
    """The input of a sub-agent's workflow."""

    goal: str | Artifact
    allowance: Allowance

    def identity(self) -> Any:
        """A re-run that comes to the same delegation by another path has another budget left."""
        return self.goal


class Delegated(Envelope):
    """What sub-agents have used, at every depth."""

    spent: Spent = Spent()
    action_calls: int = 0

    def __add__(self, other: "Delegated") -> "Delegated":
        return Delegated(spent=self.spent + other.spent, action_calls=self.action_calls + other.action_calls)

    def with_own(self, own: Tally) -> Tally:
        if not self.spent.model_calls:
            return own
        spent = self.spent + Spent.model_validate(dict(own))  # The agent's own model comes last.
        return own.model_copy(update=dict(spent, action_calls=own.action_calls + self.action_calls))


class Reporting(Value):
    id: str
    max_bytes: int
    call: ToolDispatchResult
    """The outcome that named the child task."""
    turns: Stored[tuple[Turn, ...]] | None = None
    """Set if the child has an answer, which is the text of its last turn."""
    why_not: str = ""


REPORT = ToolContract("ditto_agent_report", Reporting, ToolDispatchResult)


@graph("ditto.agent.report")
def report(g: Builder[Reporting]) -> Ref[ContextItem]:
    result = g.tool("report", REPORT, g.input, local=True)
    message = g.observe("observe", result, max_bytes=g.input.map(lambda given: given.max_bytes))
    return g.input.zip(result.zip(message)).map(lambda all: as_item(all[0].id, *all[1]))


async def as_sub_agent(solving: Awaitable[AgentResult[Any]]) -> AgentResult[Any]:
    """Await a sub-agent's work in its own workflow. A failure tells the parent what had been spent."""
    try:
        return await solving
    except DittoError as error:
        run = Run.current()
        raise error._with_details(spent=run.spent.model_dump() if run else {}) from error.__cause__


def is_ticket(result: Result) -> TypeGuard[ContextItem]:
    return isinstance(result, ContextItem) and outcome_of(result).task_id is not None


class SubAgents:
    """The children of calls that run at once. `used` grows as each one ends, however it ends."""

    def __init__(
        self, loop: Loop, allowance: Allowance, max_bytes: int, item_prefix: str, model: str | None
    ) -> None:
        self._item_prefix, self._model = item_prefix, model or loop._run.task.model
        self._loop, self._allowance, self._max_bytes = loop, allowance, max_bytes
        self.used = Delegated()

    async def run(self, tickets: Sequence[ContextItem]) -> list[Result]:
        """Take the item of each call, and give what the model is to read in that item's place."""
        share = self._allowance.share(len(tickets))
        if share is None:
            return [_not_started(item, len(tickets)) for item in tickets]
        running = [self._delegate(item, share) for item in tickets]
        return await asyncio.gather(*running, return_exceptions=True)

    async def _delegate(self, item: ContextItem, share: Allowance) -> ContextItem:
        call, key = outcome_of(item), item.id.removeprefix(self._item_prefix)
        ending: dict[str, Any]
        try:
            result = await self._run_child(key, call, share)
        except DittoError as error:
            if error.code == "WITHDRAWN" and self._loop._is_withdrawn(key):
                ending = {"why_not": "It was interrupted."}
            elif error.code == "NOT_SAVED" and share.saved_only:
                ending = {"why_not": "Its work broke off, and was not resumed."}
            else:
                # Told of a fault, the model would start a new child. A re-run continues this one.
                raise DittoError(
                    error.code, f"In the sub-agent's task {call.task_id}: {error.message}"
                ) from None
        else:
            ending = {"turns": result.turns} if result.status == "completed" else {"why_not": result.detail}
        bare = call.model_copy(update={"output": ToolOutput()})
        reporting = Reporting(id=item.id, max_bytes=self._max_bytes, call=bare, **ending)
        # Not under the call's own key, where an interruption lets no stage start.
        return await self._loop.run(report, reporting, key=f"report-{key}")

    async def _run_child(self, key: str, call: ToolDispatchResult, share: Allowance) -> AgentResult[Any]:
        assert call.task_id is not None
        run, ticket = self._loop._run, Ticket.model_validate_json(call.output.text_content())
        inherited = run.task.model_dump(include={"tenant", "layout", "interactive", "user_context"})
        task = Task[Assignment](
            id=call.task_id,
            input=Assignment(goal=ticket.goal, allowance=share),
            model=self._model,
            revises=(*run.task.revises, *ticket.revises),
            **inherited,
        )
        try:
            async with child_task(self._loop, key, ticket.workflow, task) as child:
                result = AgentResult[Any].model_validate(await child)
        except exceptions.ChildWorkflowError as error:
            self._count(Spent.model_validate(detail(error, "spent") or {}), 0)
            run.check()
            raise DittoError.of(error) from None
        self._count(Spent.model_validate(dict(result)), result.action_calls)
        return result

    def _count(self, spent: Spent, action_calls: int) -> None:
        self.used += Delegated(spent=spent, action_calls=action_calls)
        self._loop._run.spent += spent


def _not_started(item: ContextItem, count: int) -> ContextItem:
    output = ToolOutput.error(_NO_BUDGET.format(count=count))
    refusal = {"status": "failed", "code": "SUBAGENT_STOPPED", "output": output, "task_id": None}
    result = outcome_of(item).model_copy(update=refusal)
    return as_item(item.id, result, observation(result, output.parts))
