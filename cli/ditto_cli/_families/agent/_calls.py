"""Shows an agent's calls as they happen. It asks the workflow, so unlike --stream it needs no Redis."""

from contextlib import suppress
from datetime import timedelta

from temporalio.client import (
    WorkflowExecutionStatus,
    WorkflowHistoryEventFilterType,
    WorkflowQueryFailedError,
)
from temporalio.service import RPCError

from ditto_cli._call_lines import CallPrinter
from ditto_cli._session import Session
from ditto_runtime import DittoError, Progress, Stage
from ditto_workflows.agent._internal import CALLS, CALLS_PER_PAGE, CallEvent

_QUERY_TIMEOUT = timedelta(seconds=5)


async def show_calls(session: Session, *, only_new: bool = False) -> None:
    """Do so for the task that the session follows next. With `only_new`, leave out the calls that it has made."""
    if session.out.streaming:
        return
    watcher = _Watcher(session)
    await watcher.skip_ended_runs()
    if only_new:
        with suppress(RPCError, WorkflowQueryFailedError):
            await watcher.look(show=False)
    session.catch_up = watcher.catch_up


class _Watcher:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._task = session.ditto.task(session.flags.id)
        self._latest = self._task.workflow
        self._first_run_id: str | None = None
        self._run_id: str | None = None
        self._position = 0
        self._stages: tuple[Stage, ...] = ()
        self._graphs = 0
        self._unfinished: set[str] = set()
        self._printer = CallPrinter(session.out, session.artifacts)

    async def skip_ended_runs(self) -> None:
        with suppress(RPCError):
            earlier = await self._latest.describe()
            self._first_run_id = earlier.raw_info.first_run_id
            self._run_id = earlier.run_id if earlier.status == WorkflowExecutionStatus.RUNNING else None

    async def catch_up(self, progress: Progress) -> None:
        if self._may_have_news(progress):
            # A run in which no agent has begun does not know the query.
            with self._task._faults(), suppress(WorkflowQueryFailedError):
                await self.look()
        self._stages, self._graphs = progress.stages, progress.graphs

    def _may_have_news(self, progress: Progress) -> bool:
        """Each query is billed. One is due while a call runs, or if a changed stage is a call or out of sight."""
        changed = [stage for stage in progress.stages if stage not in self._stages]
        begun = [stage for stage in changed if stage.iteration >= self._graphs]
        return (
            bool(self._unfinished)
            or len(begun) != progress.graphs - self._graphs
            or any(stage.key.rpartition("/")[2].startswith("action-") for stage in changed)
        )

    async def look(self, *, show: bool = True) -> None:
        """Show what is new, going on from each run to the one that continues it."""
        first = (await self._latest.describe()).raw_info.first_run_id
        # The task has been started since, and may have continued as new already.
        if first != self._first_run_id:
            self._first_run_id, self._run_id, self._position = first, first, 0
        while self._run_id is not None:
            run = self._session.ditto.client.get_workflow_handle(self._latest.id, run_id=self._run_id)
            status = (await run.describe()).status
            while True:
                events = await run.query(
                    CALLS, self._position, result_type=list[CallEvent], rpc_timeout=_QUERY_TIMEOUT
                )
                for event in events:
                    if show:
                        await self._show(event)
                    self._position += 1
                if len(events) < CALLS_PER_PAGE:
                    break
            if status != WorkflowExecutionStatus.CONTINUED_AS_NEW:
                return
            closing = await anext(
                run.fetch_history_events(event_filter_type=WorkflowHistoryEventFilterType.CLOSE_EVENT)
            )
            self._run_id = closing.workflow_execution_continued_as_new_event_attributes.new_execution_run_id
            self._position = 0

    async def _show(self, event: CallEvent) -> None:
        if event.result is None:
            self._printer.begun(event.call)
            self._unfinished.add(event.call.id)
        else:
            # Its stored output cannot be read. The task's result says so, if it matters.
            with suppress(DittoError):
                await self._printer.ended(event.call, event.result)
            self._unfinished.discard(event.call.id)
