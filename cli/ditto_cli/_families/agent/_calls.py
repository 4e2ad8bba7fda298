"""Shows an agent's calls on stderr as they happen, each result as its `DisplayHint` asks."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from temporalio.client import (
    WorkflowExecutionStatus,
    WorkflowHistoryEventFilterType,
    WorkflowQueryFailedError,
)
from temporalio.service import RPCError

from ditto_cli._lines import Line, parts
from ditto_cli._output import Output
from ditto_cli._session import Session
from ditto_runtime import Artifact, Artifacts, DisplayHint, DittoError, ToolDispatchResult
from ditto_runtime._internal import escaped, start_of
from ditto_workflows.agent._internal import CALLS, CallEvent

_LINES, _LINE_CHARACTERS, _READ_BYTES = 12, 200, 2**20
_POLL_SECONDS = 0.25
_QUERY_TIMEOUT = timedelta(seconds=5)
_LEXERS = {"diff": "diff", "json": "json", "markdown": "markdown"}


@asynccontextmanager
async def showing_calls(session: Session) -> AsyncIterator[None]:
    """Follow the session's task, which the block starts or joins."""
    watcher, ended, turn = _Watcher(session), asyncio.Event(), asyncio.Lock()
    await watcher.skip_ended_run()

    async def catch_up() -> None:
        async with turn:
            with suppress(RPCError, WorkflowQueryFailedError, DittoError):  # The result says what is wrong.
                await watcher.look()

    async def watch() -> None:
        last = False
        while not last:
            with suppress(TimeoutError):
                last = await asyncio.wait_for(ended.wait(), _POLL_SECONDS)
            await catch_up()

    session.before_ask = catch_up
    watching = asyncio.create_task(watch())
    try:
        yield
    except asyncio.CancelledError:
        watching.cancel()
        raise
    finally:
        ended.set()
        await asyncio.wait([watching])


class _Watcher:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._latest = session.ditto.task(session.flags.id).workflow
        self._stale: str | None = None
        self._run_id: str | None = None
        self._position = 0
        self._last_begun: str | None = None

    async def skip_ended_run(self) -> None:
        with suppress(RPCError):
            earlier = await self._latest.describe()
            self._stale = None if earlier.status == WorkflowExecutionStatus.RUNNING else earlier.run_id

    async def look(self) -> None:
        """Show what is new, going on from each run to the one that continues it."""
        if self._run_id in (None, self._stale):
            self._run_id = (await self._latest.describe()).run_id
        while self._run_id != self._stale:
            run = self._session.ditto.client.get_workflow_handle(self._latest.id, run_id=self._run_id)
            status = (await run.describe()).status
            while events := await run.query(
                CALLS, self._position, result_type=list[CallEvent], rpc_timeout=_QUERY_TIMEOUT
            ):
                for event in events:
                    self._position += 1
                    await self._show(event)
            if status != WorkflowExecutionStatus.CONTINUED_AS_NEW:
                return
            closing = await anext(
                run.fetch_history_events(event_filter_type=WorkflowHistoryEventFilterType.CLOSE_EVENT)
            )
            self._run_id = closing.workflow_execution_continued_as_new_event_attributes.new_execution_run_id
            self._position = 0

    async def _show(self, event: CallEvent) -> None:
        call, result, out = event.call, event.result, self._session.out
        arguments = (
            "(long arguments)" if call.arguments is None else json.dumps(call.arguments, ensure_ascii=False)
        )
        named = escaped(f"{call.name} {start_of(arguments, _LINE_CHARACTERS)}")
        if result is None:
            self._last_begun = call.id
            out.note([("→ ", "cyan"), named])
            return
        mark, style = {"success": ("✓", "green"), "unknown": ("?", "yellow")}.get(result.status, ("✗", "red"))
        # Calls that overlap end in any order, so then the line says which one this is.
        title = call.name if self._last_begun == call.id else named
        self._last_begun = None
        code = (f" {result.code}" if result.code else "", style)
        out.note([(f"{mark} ", style), title, code, (f" ({result.duration:.2f} s)", "dim")])
        for line in await result_lines(out, result, self._session.artifacts):
            out.note(["    ", *parts(line)])


async def result_lines(out: Output, result: ToolDispatchResult, artifacts: Artifacts) -> list[Line]:
    """Give the start of a result. A failure is always shown, as text."""
    hint = DisplayHint(kind="text") if result.is_error else result.display_hint or DisplayHint(kind="text")
    if hint.kind == "suppress":
        return []
    text = "\n".join([await _text(part, artifacts) for part in result.output.parts])
    if hint.kind == "json":
        with suppress(ValueError, RecursionError):
            text = json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    lines = text.splitlines()
    start = [start_of(line, _LINE_CHARACTERS) for line in lines[:_LINES]]
    shown: list[Line] = [[(line, "dim")] for line in start]
    language = hint.language if hint.kind == "code" else _LEXERS.get(hint.kind)
    if start and language and sys.stderr.isatty():
        shown = out.stderr.colour("\n".join(start), language)
    if len(lines) > _LINES:
        shown.append([(f"… {len(lines) - _LINES:,} more lines", "dim")])
    return shown


async def _text(part: str | Artifact, artifacts: Artifacts) -> str:
    if isinstance(part, str):
        return part
    if part.media_type.startswith("image/") or part.size > _READ_BYTES:
        return f"[{part.size:,} bytes of {part.media_type.partition(';')[0]}]"
    return (await artifacts.get(part)).decode(errors="replace")
