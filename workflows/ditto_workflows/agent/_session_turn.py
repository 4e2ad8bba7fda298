"""One turn of a session: the agent Loop, which the user can steer."""

import asyncio
import itertools
from typing import Any

from pydantic import Field

from ditto_runtime import ContextItem, Decision, DittoError, Loop, Usage
from ditto_runtime._internal import Envelope, lookup

from . import _session_stages as stages
from ._contracts import Ending, Rules
from ._inbox import Inbox
from ._loop import AgentRun, Continue, _Stop
from ._request import Budget
from ._result import AgentResult, Tally
from ._session_stages import ASK_USER, Join, TurnOpened, TurnStart, UserMessage, Window
from ._state import Declaration, State

_INTERRUPTED = "The user interrupted this turn."
_BROKE_OFF = "An error ended this turn."


class TurnState(Envelope):
    """A turn in progress, as it passes through continue-as-new."""

    model_config = Envelope.model_config | {"frozen": False}

    start: TurnStart
    state: State
    joins: list[Join] = Field(default_factory=list)
    is_rerun: bool = False
    is_abandoned: bool = False
    """It broke off, and another message has come. It is only gone through to learn what it did."""
    compacted: bool = False

    @classmethod
    def of(cls, opened: TurnOpened, message_id: str) -> "TurnState":
        start = opened.start
        assert start is not None
        is_abandoned = message_id not in (start.message.id, *(each.message.id for each in opened.joins))
        rules = opened.rules or Rules()
        if is_abandoned:  # Today's limits must not hide a step that was taken.
            unlimited = Budget(max_steps=2**31, max_repeated_actions=None)
            rules = rules.model_copy(update={"budget": unlimited, "strict": False})
        state = State(
            catalog=start.catalog,
            context=start.context,
            pending=[start.message.as_item(start.number, 0)],
            window=start.window.tokens,
            scale=start.window.scale,
            tally=Tally(started_at=start.started_at, usage=Usage(cost=0)),
            rules=rules,
        )
        return cls(
            start=start,
            state=state,
            joins=list(opened.joins),
            is_rerun=opened.is_rerun,
            is_abandoned=is_abandoned,
        )

    @property
    def messages(self) -> list[UserMessage]:
        return [self.start.message, *(each.message for each in self.joins)]


class SessionTurn(AgentRun):
    """Its keys are those of the turn that first took its message, so a second try meets the first one's receipts."""

    def __init__(self, agent: Declaration, loop: Loop, turn: TurnState, inbox: Inbox) -> None:
        start, budget = turn.start, (turn.state.rules or agent.rules).budget
        cap = budget.max_cost if budget.max_session_cost is None else budget.max_session_cost
        super().__init__(agent, loop._capped(cap).scoped(f"turn-{start.first}"), turn.state)
        self.turn, self.inbox = turn, inbox
        self.item_prefix = f"{start.number}/"
        if start.number != start.first:
            # The model chooses anew, and another call under a used key would be refused. Content still matches.
            self.action_suffix = f".{start.number}"
        self._sampling: asyncio.Task[Decision] | None = None
        self._join_numbers = itertools.count(len(turn.joins) + 1)

    async def take(self, continue_as_new: Continue) -> AgentResult[Any]:
        turn, state = self.turn, self.state
        self.inbox.on_interrupt = self._interrupt
        try:
            ending = await self._ending(continue_as_new)
            closing = stages.TurnClosing(
                context=state.context,
                pending=tuple(state.pending),
                ending=ending,
                start=turn.start,
                messages=tuple(turn.messages),
                window=Window(model=self.agent.model, tokens=state.window, scale=state.scale),
                compacted=turn.compacted,
                failed=turn.is_abandoned and ending.stop_reason != "completed",
            )
            return await self.loop.run(stages.close_turn, closing, key="close")
        finally:
            self.inbox.on_interrupt = None
            self.loop._reuse_keys()

    async def _ending(self, continue_as_new: Continue) -> Ending:
        try:
            return await self.work(continue_as_new)
        except DittoError as error:
            # What broke the turn may break it again, and must not keep the next message out.
            if not self.turn.is_abandoned or lookup(error.code).store:
                raise
            return Ending(stop_reason="interrupted", detail=_BROKE_OFF, tally=self.state.tally)

    @property
    def _is_interrupted(self) -> bool:
        return any(each.interrupted for each in self.inbox.running)

    def _interrupt(self) -> None:
        """Drop the reply that is being written, and withdraw the asks. Calls that have begun finish."""
        self.loop._withdraw("action-")
        if self._sampling is not None:
            self._sampling.cancel()
            self._sampling = None

    async def _decide(self, step: int) -> Decision:
        turn = self.turn
        # In a re-run a later step may be saved already, and would then never read a new message.
        while not (turn.is_rerun or self._is_interrupted) and (queued := self.inbox.next_to_join()):
            queued.running = True
            join = Join(turn=turn.start.number, index=len(turn.joins) + 1, step=step, message=queued.message)
            join = await self.loop.run(stages.join, join, key=f"join-{next(self._join_numbers)}")
            if join.refused:
                queued.running = queued.steer = False
            else:
                turn.joins.append(join)
        self.state.pending += [
            each.message.as_item(each.turn, each.index) for each in turn.joins if each.step == step
        ]
        return await super()._decide(step)

    async def _sample(self, loop: Loop, key: str) -> Decision:
        sampling = self._sampling = asyncio.create_task(super()._sample(loop, key))
        if self._is_interrupted:
            self._interrupt()
        try:
            return await sampling
        except asyncio.CancelledError:
            self.loop._run.check()
            raise _Stop("interrupted", _INTERRUPTED) from None
        finally:
            self._sampling = None

    async def _compact(self, key: str) -> None:
        """Protect this turn's messages first. The next turn lifts that again."""
        turn, state = self.turn, self.state
        step = state.tally.model_calls
        items: dict[str, ContextItem] = {item.id: item for item in state.pending}
        for index, message in enumerate(turn.messages):
            if index == 0 or turn.joins[index - 1].step <= step:
                item = message.as_item(turn.start.number, index)
                items[item.id] = item.model_copy(update={"metadata": item.metadata | {"current_goal": True}})
        pending, state.pending, turn.compacted = state.pending, list(items.values()), True
        try:
            await super()._compact(key)
        except (_Stop, DittoError):
            state.pending = pending
            raise

    async def _act(self, step: int, decision: Decision) -> None:
        if self._is_interrupted:
            raise _Stop("interrupted", _INTERRUPTED)
        calls = [action.call for wave in decision.waves for action in wave]
        if self.turn.start.may_ask and any(call.name == ASK_USER for call in calls):
            raise _Stop("question", "")  # A long question is not in history, so the closing fills it in.
        await super()._act(step, decision)

    def _is_late(self) -> bool:
        return self.turn.is_abandoned or super()._is_late()

    def _stop_for(self, error: BaseException) -> BaseException:
        if isinstance(error, DittoError) and error.code == "NOT_SAVED" and self.turn.is_abandoned:
            return _Stop("interrupted", _BROKE_OFF)
        if isinstance(error, DittoError) and error.code == "WITHDRAWN" and self._is_interrupted:
            return _Stop("interrupted", _INTERRUPTED)
        return super()._stop_for(error)
