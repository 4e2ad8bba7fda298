"""The agent Loop: decide, act and observe, until there is an answer or a budget is spent."""

import asyncio
import json
from collections.abc import Awaitable, Callable

from pydantic import JsonValue
from temporalio import workflow

from ditto_runtime import Action, ContextItem, Decision, DittoError, Loop, Message, Spent, ToolCall, Usage
from ditto_runtime._internal import Sequel, lookup

from . import _graphs as graphs
from ._contracts import Closed, Closing, Ending
from ._delegation import Allowance, Result, SubAgents, is_ticket, least
from ._progress import Progress
from ._result import StopReason, Tally
from ._state import Declaration, State, rescaled, result_bytes
from ._transcript import outcome_of
from ._watching import CallEvent, CallLog

CHECKPOINTS = ("decision", "observation")
Continue = Callable[[JsonValue], Awaitable[object]]

# Shares of the model's window.
_COMPACT_ABOVE, _COMPACT_TO, _NEVER_ABOVE = 0.8, 0.5, 0.95


class _Stop(Exception):
    def __init__(self, reason: StopReason, detail: str) -> None:
        self.reason, self.detail = reason, detail


class AgentRun:
    """One agent at work on one goal."""

    item_prefix = ""
    """Begins the IDs of its Context items, where the Context outlasts the goal."""
    action_suffix = ""
    """Ends the keys of its calls."""

    def __init__(self, agent: Declaration, loop: Loop, state: State) -> None:
        self.agent, self.state = agent, state
        self.rules = state.rules = state.rules or agent.rules
        self.budget = self.rules.budget
        self.loop = loop._capped(self.budget.max_cost)
        self.log = CallLog.current()
        self.progress = Progress(state.seen, self.budget.max_repeated_actions, loop._revision)

    async def run(self, continue_as_new: Continue | None) -> Closed:
        ending = await self.work(continue_as_new)
        closing = Closing(context=self.state.context, pending=tuple(self.state.pending), ending=ending)
        return await self.loop.run(graphs.close, closing, key="agent-close")

    async def work(self, continue_as_new: Continue | None) -> Ending:
        state = self.state
        try:
            while (ending := await self._turn(state.tally.model_calls)) is None:
                if continue_as_new is not None and self.loop.should_continue_as_new:
                    await continue_as_new(state.model_dump(mode="json", exclude_defaults=True))
        except _Stop as stop:
            ending = Ending(stop_reason=stop.reason, detail=stop.detail, tally=state.tally)
        return ending.model_copy(update={"tally": self._used})

    @property
    def _used(self) -> Tally:
        """The tally with that of all sub-agents, which is what the budget bounds."""
        return self.state.delegated.with_own(self.state.tally)

    async def _turn(self, step: int) -> Ending | None:
        self._need_model_call()
        decision = await self._decide(step)
        self.loop.checkpoint("decision")
        if decision.kind == "answer":
            return await self._verify(step, decision.text)
        if decision.kind == "actions":
            await self._act(step, decision)
        elif self.rules.strict and decision.kind != "bad_answer":
            raise _Stop("invalid_decision", decision.text)
        elif repetition := self.progress.after_refusal(decision):
            raise _Stop("no_progress", repetition)
        return None

    def _need_model_call(self) -> None:
        budget = self.budget
        if self._used.model_calls >= budget.max_steps:
            raise _Stop("max_steps", f"The limit of {budget.max_steps} model calls was reached.")
        if budget.max_tokens is not None and self.state.tokens >= budget.max_tokens:
            raise _Stop("max_tokens", f"The limit of {budget.max_tokens:,} tokens was reached.")

    async def _decide(self, step: int) -> Decision:
        state = self.state
        if self._size() > state.window * _COMPACT_ABOVE:
            await self._compact(f"compact-{step}")
        size = self._size()
        decision = await self._sample(self._looking_ahead(step, size), f"decision-{step}")
        # The window is smaller than the profile says, or the estimate too low.
        if decision.kind == "overflow":
            state.window = min(state.window, int(size * _COMPACT_ABOVE))
            await self._compact(f"compact-{step}-again")
            size = self._size()
            decision = await self._sample(self.loop, f"decision-{step}-again")
        if decision.kind == "overflow":
            raise _Stop("context_window", decision.text)
        usage = decision.usage or Usage()
        state.tokens += usage.input_tokens + usage.output_tokens or self._size()
        state.scale = rescaled(state.scale, size, decision)
        state.tally = state.tally._plus(Spent._of(decision))
        if decision.capped:
            raise _Stop("max_cost", decision.capped)
        return decision

    def _looking_ahead(self, step: int, size: int) -> Loop:
        """Let a decision's child make its only call too, if no budget can end the run between the two."""
        state, budget, used = self.state, self.budget, self._used
        has_room = (
            used.model_calls + 1 < budget.max_steps
            and (budget.max_actions is None or used.action_calls < budget.max_actions)
            and budget.max_tokens is None
            and self._deadline is None
        )
        if not (self.agent.is_alone and has_room):
            return self.loop
        key, limit = f"action-{step}-0", self.rules.max_result_bytes
        ahead = graphs.Lookahead(id=key, max_bytes=limit, window=state.window, scale=state.scale, size=size)
        return self.loop._followed_by(Sequel(graphs.turn, key, ahead))

    async def _sample(self, loop: Loop, key: str) -> Decision:
        state = self.state
        deciding = graphs.Deciding(
            context=state.context,
            catalog=state.catalog,
            add=tuple(state.pending),
            generation=self.agent.generation,
            model=self.agent.model,
            strict=self.rules.strict,
            saved_only=self._is_late(),
        )
        try:
            decision = await loop.run(graphs.decide, deciding, key=key)
        except DittoError as error:
            raise self._stop_for(error) from None
        state.context, state.pending = decision.context, []
        state.window = min(state.window, decision.context_window)
        return decision

    async def _compact(self, key: str) -> None:
        state = self.state
        limit, target = (
            max(int(state.window * share / state.scale) - state.catalog.size // 4, 0)
            for share in (_NEVER_ABOVE, _COMPACT_TO)
        )
        compacting = graphs.Compacting(
            context=state.context, add=tuple(state.pending), max_tokens=limit, target_tokens=target
        )
        try:
            state.context, state.pending = await self.loop.run(graphs.compact, compacting, key=key), []
        except DittoError as error:
            raise self._stop_for(error) from None

    async def _act(self, step: int, decision: Decision) -> None:
        state, limit = self.state, self.budget.max_actions
        count = sum(map(len, decision.waves))
        self._need_model_call()  # Without one, nobody would read the results.
        if limit is not None and self._used.action_calls + count > limit:
            raise _Stop("max_actions", f"The model asked for more than the limit of {limit} tool calls.")
        max_bytes = result_bytes(self.rules.max_result_bytes, state.window, state.scale, count)
        width, first = self.rules.max_concurrency, 0
        for wave in decision.waves:
            for start in range(0, len(wave), width):
                actions = wave[start : start + width]
                calls = [self._call(step, first + i, action, max_bytes) for i, action in enumerate(actions)]
                results = await asyncio.gather(*calls, return_exceptions=True)
                await self._delegate(step, actions, results, count - first, max_bytes)
                self._observe(actions, results)
                first += len(actions)

    async def _call(self, step: int, index: int, action: Action, max_bytes: int) -> ContextItem:
        key = f"action-{step}-{index}{self.action_suffix}"
        acting = graphs.Acting(
            id=self.item_prefix + key, action=action, max_bytes=max_bytes, saved_only=self._is_late()
        )
        if not acting.saved_only:
            self.log.events.append(CallEvent(step=step, call=action.call))
        item = await self.loop.run(graphs.act, acting, key=key)
        outcome = outcome_of(item)
        # Opened again under this key, the agent would be answered by its receipts.
        if outcome.receipt is not None:
            self.loop._mark_used("agent-open")
        if outcome.task_id is None:
            self.log.events.append(CallEvent(step=step, call=action.call, result=outcome))
        return item

    async def _delegate(
        self, step: int, actions: tuple[Action, ...], results: list[Result], uncounted: int, max_bytes: int
    ) -> None:
        """Run the sub-agents that these calls have named, and put what came of each in its call's place."""
        tickets = {index: item for index, item in enumerate(results) if is_ticket(item)}
        if not tickets:
            return
        budget, used, state = self.budget, self._used, self.state
        spare = Allowance(
            steps=budget.max_steps - used.model_calls - 1,  # One is kept to read their answers.
            actions=None
            if budget.max_actions is None
            else budget.max_actions - used.action_calls - uncounted,
            tokens=None if budget.max_tokens is None else budget.max_tokens - state.tokens,
            deadline=self._deadline,
            saved_only=self._is_late(),
        )
        children = SubAgents(self.loop, spare, max_bytes, self.item_prefix, self.agent.task_model)
        for index, result in zip(tickets, await children.run(list(tickets.values())), strict=True):
            results[index] = result
            if isinstance(result, ContextItem):
                self.log.events.append(
                    CallEvent(step=step, call=actions[index].call, result=outcome_of(result))
                )
        state.delegated += children.used
        state.tokens += children.used.spent.usage.input_tokens + children.used.spent.usage.output_tokens

    def _observe(self, actions: tuple[Action, ...], results: list[Result]) -> None:
        done = [
            (action, item)
            for action, item in zip(actions, results, strict=True)
            if isinstance(item, ContextItem)
        ]
        self.state.pending += [item for _, item in done]
        self._count(action_calls=self.state.tally.action_calls + len(done))
        failures = [self._stop_for(error) for error in results if isinstance(error, BaseException)]
        if failures:
            raise min(failures, key=lambda failure: isinstance(failure, _Stop))
        self.loop.checkpoint("observation")
        if repetition := self.progress.after_calls(done):
            raise _Stop("no_progress", repetition)

    async def _verify(self, step: int, text: str) -> Ending | None:
        agent, verification = self.agent, None
        problem = agent.answer_error(text)
        if problem is None and self.rules.verifier is not None:
            answer = json.loads(text) if agent.is_structured else text
            arguments = answer if isinstance(answer, dict) else {"answer": answer}
            call = ToolCall(id="verify", name=self.rules.verifier, arguments=arguments)
            result = await self.loop.run(graphs.verify, call, key=f"verification-{step}")
            said, value = result.output.text_content(), result.output.structured_value()
            if result.code and lookup(result.code).not_run:
                raise DittoError(result.code, f"The verifier {call.name} did not run: {said}")
            problem = said if result.is_error else None
            verification = said if value is None and said != "null" else value
        if problem is None:
            return Ending(
                stop_reason="completed", answer=text, verification=verification, tally=self.state.tally
            )
        feedback = Message(role="user", content=f"Your answer was rejected: {problem[:8000]}")
        self.state.pending.append(
            ContextItem(
                id=f"{self.item_prefix}verification-{step}", content=feedback, metadata={"feedback": True}
            )
        )
        return None

    def _size(self) -> int:
        """Estimate the next request's tokens."""
        state = self.state
        messages = [item.content for item in state.pending]
        pending = sum(each._tokens if self.loop._revision >= 3 else each.tokens for each in messages)
        return int((state.catalog.size // 4 + state.context.tokens + pending) * state.scale)

    def _is_late(self) -> bool:
        """Past the deadline a re-run still goes through what was saved, so that its result tells all that was done."""
        if self.agent.allowance and self.agent.allowance.saved_only:
            return True
        return self._deadline is not None and workflow.now().timestamp() >= self._deadline

    @property
    def _deadline(self) -> float | None:
        """In seconds since the epoch. A sub-agent has its parent's too."""
        limit, allowance = self.budget.deadline_seconds, self.agent.allowance
        own = None if limit is None else self.state.tally.started_at.timestamp() + limit
        return least(own, allowance.deadline if allowance else None)

    def _stop_for(self, error: BaseException) -> BaseException:
        """Give the partial ending that an error stands for, or else the error."""
        if isinstance(error, DittoError) and error.code == "NOT_SAVED":
            if (allowance := self.agent.allowance) and allowance.saved_only:
                return error  # No ending is saved, so the parent can still have this work finished.
            if allowance and allowance.deadline == self._deadline:
                return _Stop("deadline", "The deadline of an agent above it passed.")
            return _Stop("deadline", f"The deadline of {self.budget.deadline_seconds:g} seconds passed.")
        if isinstance(error, DittoError) and error.code == "BUDGET_UNSATISFIABLE":
            return _Stop("context_window", error.message)
        if isinstance(error, DittoError) and error.code == "MAX_COST":
            return _Stop("max_cost", error.message)
        return error

    def _count(self, **counters: object) -> None:
        self.state.tally = self.state.tally.model_copy(update=counters)
