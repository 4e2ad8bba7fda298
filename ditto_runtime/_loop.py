"""The Loop: what a workflow uses to run Graphs."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, NoReturn, Self, TypeVar

from pydantic import JsonValue
from temporalio import workflow

from ._errors import DittoError
from ._execution import Executor, Scope
from ._gates import Approval
from ._graph import Graph, GraphCall, GraphResult
from ._nodes import TASK_CLAIM, key_digest, within_limit
from ._pairs import Sequel
from ._progress import Stage
from ._revisions import require_revision
from ._run import Halt, Run
from ._task import Cap, Claim, Spent, Stopped, Task
from ._undo import UNDO_LOOP, despite_cancellation, not_undone, undo_all

InputT = TypeVar("InputT")
OutputT = TypeVar("OutputT")

_STAGES_SHOWN = 100
_EVENTS_PER_RUN = 2000


class Loop:
    """Runs a task's Graphs under one budget of `max_graphs`.

    A plan is ordinary async workflow code: branch on results, catch `DittoError`, or gather several runs. It
    cannot catch cancellation, a spent budget or `stop_after`; its `finally` blocks run, but start no Graph.
    With `checkpoints`, any other `stop_after` is refused before work starts. `on_graph` hears each change of a
    stage, and ends the task if it raises.
    """

    def __init__(
        self,
        task: Task[Any],
        *,
        max_graphs: int = 1024,
        checkpoints: Collection[str] | None = None,
        on_graph: Callable[[Stage], None] | None = None,
    ) -> None:
        if checkpoints is not None and task.stop_after is not None and task.stop_after not in checkpoints:
            raise DittoError("INVALID_INPUT", f"stop_after must be one of: {', '.join(checkpoints)}.")
        self._run = Run.current() or Run(task, max_graphs).attach()
        self._prefix = ""
        self._revises: str | None = None
        self._caps = task.parent.caps if task.parent else ()
        self._on_graph = on_graph
        self._sequel: Sequel | None = None

    @property
    def spent(self) -> Spent:
        """The model replies, tokens and money that the task has used."""
        return self._run.spent

    @property
    def state(self) -> JsonValue:
        """What the previous run gave to `continue_as_new`, or None in the first run."""
        return self._run.task.resume.state if self._run.task.resume else None

    @property
    def should_continue_as_new(self) -> bool:
        """Whether this run's history has grown long enough to start a new one."""
        info = workflow.info()
        return info.get_current_history_length() > _EVENTS_PER_RUN or info.is_continue_as_new_suggested()

    def scoped(self, name: str, *, revises: bool = False) -> Self:
        """Give a sub-plan a Loop of its own keys, `name/key`, under the same budget.

        `revises` is for a sub-plan that redoes earlier work. If it repeats an effect that the task has had outside
        it, a person is asked first.
        """
        inner = copy.copy(self)
        inner._prefix = f"{self._prefix}{name}/"
        if revises:
            inner._revises = inner._prefix
        return inner

    @asynccontextmanager
    async def undoable(self, name: str) -> AsyncIterator[Self]:
        """Open a scope, as `scoped` does, whose effects are undone, newest first, if it fails or is cancelled.

        Each is undone by its tool's inverse, and the failure then goes on. If one cannot be, `UNDO_FAILED` is raised,
        and that effect and the older ones stand.
        """
        try:
            yield self.scoped(name)
            self._run.check()
        except BaseException as error:
            if self._run.has_failed(error):
                await self._undo_scope(self._prefix + name, self._run.ending or error)
            raise

    def checkpoint(self, name: str) -> None:
        """Complete the workflow as `stopped` if the task's `stop_after` is `name`."""
        task = self._run.task
        if task.stop_after == self._prefix + name:
            self._run.end(Stopped(status="stopped", task_id=task.id, stage=task.stop_after))

    async def run(
        self, graph: Graph[InputT, OutputT], input: InputT, *, key: str, timeout: float | None = None
    ) -> OutputT:
        """Run a Graph and return its output. A failed node raises `DittoError`, as does passing `timeout`.

        `key` names this run for good: receipts and saved replies hang on it, and it is a checkpoint. Build it
        from counters and input, never from the clock or chance. It may be used again only after a failure.
        """
        run, full_key = self._run, self._prefix + key
        run.check()
        if not 0 < len(full_key) <= 400 or not full_key.isprintable():
            raise DittoError("INVALID_INPUT", "A key is 1 to 400 printable characters.")
        if full_key in run.keys:
            raise DittoError("DUPLICATE_KEY", f"Key {full_key!r} is used twice. Give each run its own key.")
        if run.approvals.is_withdrawn(full_key):
            raise DittoError("WITHDRAWN", f"The work that {full_key!r} belongs to was withdrawn.")
        if run.graphs >= run.max_graphs:
            run.end(DittoError("GRAPH_BUDGET_EXCEEDED", f"The task needs more than {run.max_graphs} Graphs."))
        stage = Stage(
            key=full_key, graph=graph.name, nodes=graph.nodes, iteration=run.graphs, status="started"
        )
        run.graphs += 1
        run.keys.add(full_key)
        self._report(stage)
        run.running.add(full_key)
        try:
            output = graph._decode(await self._within(timeout, graph, graph._encode(input), key))
        except (DittoError, asyncio.CancelledError) as error:
            run.keys.remove(full_key)
            code = error.code if isinstance(error, DittoError) else "CANCELLED"
            self._report(stage.model_copy(update={"status": "failed", "error": code}))
            run.check()
            raise
        finally:
            run.running.remove(full_key)
        self._report(stage.model_copy(update={"status": "completed"}))
        self._report_cancelled_sequel()
        run.check()
        self.checkpoint(key)
        return output

    async def continue_as_new(self, state: JsonValue) -> NoReturn:
        """Start the workflow again with an empty history. The budget carries over, and `state` is `loop.state`."""
        run = self._run
        await workflow.wait_condition(workflow.all_handlers_finished)
        run.check()
        task = run.task.model_copy(update={"resume": run.resume(state)})
        workflow.continue_as_new(within_limit(task, "The Loop's state"))

    @property
    def _revision(self) -> int:
        """The engine's revision, behind which a bundled Loop puts each change of its commands."""
        return self._run.revision

    @property
    def _asks(self) -> tuple[Approval, ...]:
        return self._run.approvals.under(self._prefix)

    def _capped(self, dollars: float | None) -> Self:
        """Give this Loop under one more cap, on all that is spent under its key prefix. None adds no cap.

        A model call that does not fit raises `MAX_COST`. A child task is given `_caps` in its `Parent`.
        """
        inner = copy.copy(self)
        if dollars is not None:
            inner._caps = (*self._caps, Cap(task=self._run.task.id, prefix=self._prefix, dollars=dollars))
        return inner

    def _followed_by(self, sequel: Sequel) -> Self:
        """Give a Loop for one run of a pair's first Graph, unless something may stop the task between the two."""
        run, inner = self._run, copy.copy(self)
        is_free = not (run.task.stop_after or run.task.parent or (run.claim and run.claim.origin))
        if is_free and run.revision >= 4 and run.graphs + 2 <= run.max_graphs:
            inner._sequel = sequel._replace(key=self._prefix + sequel.key)
        return inner

    def _withdraw(self, key: str = "") -> None:
        """End the asks under a key with nothing sent. Running nodes finish, and no further Graph starts there."""
        self._run.approvals.withdraw(self._prefix + key)

    def _is_withdrawn(self, key: str) -> bool:
        return self._run.approvals.is_withdrawn(self._prefix + key)

    def _mark_used(self, key: str) -> None:
        """Count a key as that of a stage with an effect, which no later run of this task may use."""
        self._run.used_keys[key_digest(self._prefix + key)] = self._prefix + key

    def _free_keys(self) -> None:
        """Let the next run use this scope's keys again, to finish the same work. Its receipts answer it."""
        used = self._run.used_keys
        self._run.used_keys = {name: key for name, key in used.items() if not key.startswith(self._prefix)}

    def _reuse_keys(self) -> None:
        """Like `_free_keys`, for this run too. What was withdrawn within this scope may start again."""
        self._free_keys()
        self._run.keys = {key for key in self._run.keys if not key.startswith(self._prefix)}
        self._run.approvals.reinstate(self._prefix)

    async def _undo_scope(self, scope: str, cause: object) -> None:
        run, prefix, key = self._run, f"{scope}/", f"{scope}:undo"
        # What still runs beside the stage that failed must end first, or its effect would come after the undo.
        run.approvals.withdraw(prefix)
        await despite_cancellation(workflow.wait_condition(lambda: not run.is_busy(prefix)))
        executor = await despite_cancellation(self._undo_executor(key))
        stage = Stage(key=key, graph=UNDO_LOOP, nodes=("undo",), iteration=run.graphs, status="started")
        run.graphs += 1
        with suppress(Halt):  # A faulty `on_graph` must not leave the effects standing.
            self._report(stage)
        try:
            await despite_cancellation(undo_all(executor, prefix))
        except DittoError as error:
            with suppress(Halt):
                self._report(stage.model_copy(update={"status": "failed", "error": error.code}))
            failure = not_undone(scope, cause, error)
            if run.ending is not None:
                run.ending = failure
            raise failure from None
        self._report(stage.model_copy(update={"status": "completed"}))

    async def _undo_executor(self, key: str) -> Executor:
        """An undo runs in the Loop's own workflow in both layouts, since a cancelled or spent Loop starts no Graph."""
        return self._executor(UNDO_LOOP, self._scope(key, await self._claim()))

    async def _within(self, timeout: float | None, graph: Graph[Any, Any], input: Any, key: str) -> Any:
        if timeout is None:
            return await self._execute(graph, input, key)
        try:
            return await asyncio.wait_for(self._execute(graph, input, key), timeout)
        except TimeoutError:
            raise DittoError("TIMEOUT", f"{graph.name} did not finish within {timeout:g} seconds.") from None

    async def _execute(self, graph: Graph[Any, Any], input: Any, key: str) -> Any:
        run = self._run
        scope = self._scope(self._prefix + key, await self._claim())
        run.check()
        if scope.layout == "inline":
            executor = self._executor(graph.name, scope)
            try:
                result = GraphResult(
                    output=await graph._execute(input, executor), had_effect=executor.had_effect
                )
            finally:
                run.account(executor.spent, executor.outcomes)
        else:
            result = await run.children.run(graph.name, GraphCall(scope=scope, input=input), self._sequel)
        # The first release's children do not say. A stage without an effect is never refused its key.
        is_unknown = run.revision < 2 and scope.layout == "staged" and not graph.name.startswith("ditto.")
        if result.had_effect or is_unknown:
            self._mark_used(key)
        return result.output

    async def _claim(self) -> Claim:
        run = self._run
        async with run.claiming:
            if run.claim is None or not run.is_claimed:
                # Whatever revision the last run had, this one's is not known before the answer.
                unknown = Claim(store=run.store)
                executor = self._executor("task", self._scope("", unknown))
                try:
                    claim = await executor.call(TASK_CLAIM, "claim", run.claim_request())
                except DittoError as error:
                    run.end(error)
                require_revision(claim.revision)
                run.max_graphs, run.is_claimed = claim.max_graphs or run.max_graphs, True
                local_tools = claim.local_tools if run.task.layout == "inline" else ()
                run.claim = claim.model_copy(
                    update={"max_graphs": None, "task": None, "local_tools": local_tools}
                )
                if claim.searchable:
                    run.attributes.start()
                run.used_keys.clear()
            return run.claim

    def _executor(self, graph: str, scope: Scope) -> Executor:
        return Executor(graph, scope, partial(self._run.approvals.ask, scope.key), self._run.pacer)

    def _scope(self, key: str, claim: Claim) -> Scope:
        task = self._run.task
        return Scope(
            tenant=task.tenant,
            task=task.id,
            key=key,
            claim=claim,
            layout=task.layout,
            model=task.model,
            interactive=task.interactive,
            user_context=task.user_context,
            generation=self._run.generation,
            revises=self._revises,
            revised_tasks=task.revises,
            parent=task.parent,
            caps=self._caps,
        )

    def _report_cancelled_sequel(self) -> None:
        """A cancelled plan never comes to the second Graph of a pair, which may have had its effect all the same."""
        run, sequel = self._run, self._sequel
        if sequel and workflow.cancellation_reason() is not None and run.children.has_begun(sequel.key):
            graph = sequel.pair.second
            stage = Stage(
                key=sequel.key, graph=graph.name, nodes=graph.nodes, iteration=run.graphs, status="failed"
            )
            run.graphs += 1
            self._report(stage.model_copy(update={"error": "CANCELLED"}))

    def _report(self, stage: Stage) -> None:
        stages = self._run.stages
        stages[stage.iteration] = stage
        if len(stages) > _STAGES_SHOWN:
            del stages[min(stages)]
        if self._on_graph is not None:
            try:
                self._on_graph(stage)
            except Exception as error:
                self._run.end(DittoError("PLAN_ERROR", f"In on_graph: {type(error).__name__}: {error}"))
