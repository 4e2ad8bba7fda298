"""The Loop: what a workflow uses to run Graphs."""

import asyncio
import copy
from collections.abc import Callable, Collection
from datetime import timedelta
from typing import Any, NoReturn, Self, TypeVar

from pydantic import JsonValue
from temporalio import workflow

from ._approvals import Approvals
from ._errors import DittoError
from ._execution import Executor, Scope, unwrapped
from ._graph import Graph, GraphCall, GraphResult
from ._nodes import TASK_CLAIM, ClaimRequest, within_limit
from ._progress import PROGRESS, Progress, Stage
from ._task import Claim, Resume, Spent, Stopped, Task, fingerprint

InputT = TypeVar("InputT")
OutputT = TypeVar("OutputT")

WORKFLOW_TASK_TIMEOUT = timedelta(seconds=7)
"""How long a dead worker can hold a workflow task."""
_STAGES_SHOWN = 100
_EVENTS_PER_RUN = 2000


class Halt(BaseException):
    """Unwinds a plan. Like cancellation it is no `Exception`, and swallowing it changes nothing."""


class Run:
    """What every Loop in one workflow run shares."""

    def __init__(self, task: Task[Any], max_graphs: int) -> None:
        resume = task.resume or Resume(claim=None, graphs=0, spent=Spent(), state=None)
        self.task = task
        self.max_graphs = max_graphs
        self.claim, self.graphs, self.spent = resume.claim, resume.graphs, resume.spent
        self.request = ClaimRequest(
            workflow=workflow.info().workflow_type,
            fingerprint=fingerprint(workflow.info().workflow_type, task),
        )
        self.claiming = asyncio.Lock()
        self.ending: Stopped | DittoError | None = None
        self.keys: set[str] = set()
        self.stages: dict[int, Stage] = {}
        self.approvals = Approvals()
        workflow.set_query_handler(PROGRESS, self.progress)

    @staticmethod
    def current() -> "Run | None":
        # The event loop is the one object that a workflow's constructor, run method and handlers all see.
        run: Run | None = getattr(asyncio.get_running_loop(), "ditto_run", None)
        return run

    def attach(self) -> Self:
        setattr(asyncio.get_running_loop(), "ditto_run", self)  # noqa: B010
        return self

    def check(self) -> None:
        """Unwind the plan if the task has ended."""
        if workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        if self.ending is not None:
            raise Halt

    def end(self, ending: Stopped | DittoError) -> NoReturn:
        self.ending = self.ending or ending
        raise Halt

    def progress(self) -> Progress:
        return Progress(
            task_id=self.task.id,
            stages=tuple(self.stages.values()),
            graphs=self.graphs,
            max_graphs=self.max_graphs,
            spent=self.spent,
            approvals=tuple(self.approvals.pending.values()),
            rejected_signals=tuple(self.approvals.rejected),
        )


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
        self._on_graph = on_graph

    @property
    def spent(self) -> Spent:
        """The model replies and tokens that the task has used."""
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

    def scoped(self, name: str) -> Self:
        """Give a sub-plan a Loop of its own keys, `name/key`, under the same budget."""
        inner = copy.copy(self)
        inner._prefix = f"{self._prefix}{name}/"
        return inner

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
        if run.graphs >= run.max_graphs:
            run.end(DittoError("GRAPH_BUDGET_EXCEEDED", f"The task needs more than {run.max_graphs} Graphs."))
        stage = Stage(
            key=full_key, graph=graph.name, nodes=graph.nodes, iteration=run.graphs, status="started"
        )
        run.graphs += 1
        run.keys.add(full_key)
        self._report(stage)
        try:
            output = graph._decode(await self._within(timeout, graph, graph._encode(input), full_key))
        except (DittoError, asyncio.CancelledError) as error:
            run.keys.remove(full_key)
            code = error.code if isinstance(error, DittoError) else "CANCELLED"
            self._report(stage.model_copy(update={"status": "failed", "error": code}))
            run.check()
            raise
        self._report(stage.model_copy(update={"status": "completed"}))
        run.check()
        self.checkpoint(key)
        return output

    async def continue_as_new(self, state: JsonValue) -> NoReturn:
        """Start the workflow again with an empty history. The budget carries over, and `state` is `loop.state`."""
        run = self._run
        await workflow.wait_condition(workflow.all_handlers_finished)
        run.check()
        resume = Resume(claim=run.claim, graphs=run.graphs, spent=run.spent, state=state)
        workflow.continue_as_new(
            within_limit(run.task.model_copy(update={"resume": resume}), "The Loop's state")
        )

    async def _within(self, timeout: float | None, graph: Graph[Any, Any], input: Any, key: str) -> Any:
        if timeout is None:
            return await self._execute(graph, input, key)
        try:
            return await asyncio.wait_for(self._execute(graph, input, key), timeout)
        except TimeoutError:
            raise DittoError("TIMEOUT", f"{graph.name} did not finish within {timeout:g} seconds.") from None

    async def _execute(self, graph: Graph[Any, Any], input: Any, key: str) -> Any:
        run = self._run
        scope = self._scope(key, await self._claim())
        run.check()
        if scope.layout == "inline":
            executor = Executor(graph.name, scope, run.approvals.ask)
            try:
                return await graph._execute(input, executor)
            finally:
                run.spent += executor.spent
        # The random part keeps a reset or a re-run clear of a child that is still winding down.
        child_id = f"ditto-graph/{scope.tenant}/{scope.task}/{key}/{workflow.uuid4().hex[:8]}"
        run.approvals.open(child_id)
        try:
            result: GraphResult = await unwrapped(
                workflow.execute_child_workflow(
                    graph.name,
                    GraphCall(scope=scope, input=input).model_dump(mode="json", exclude_defaults=True),
                    id=child_id,
                    static_summary=key,
                    result_type=GraphResult,
                    task_timeout=WORKFLOW_TASK_TIMEOUT,
                    parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
                )
            )
        finally:
            run.approvals.close(child_id)
        run.spent += result.spent
        return result.output

    async def _claim(self) -> Claim:
        run = self._run
        async with run.claiming:
            if run.claim is None:
                executor = Executor("task", self._scope("", Claim(store="")), run.approvals.ask)
                try:
                    run.claim = await executor.call(TASK_CLAIM, "claim", run.request)
                except DittoError as error:
                    run.end(error)
            return run.claim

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
        )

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
