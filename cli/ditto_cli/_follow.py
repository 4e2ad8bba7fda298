"""Waits for a task, showing its stages on stderr and putting its asks to the user."""

import asyncio
import os
import sys
import termios
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ditto_activities._internal import describe_wait, find_block, find_waits
from ditto_dev._internal import Connection
from ditto_runtime import Approval, DittoError, Progress, TaskHandle
from ditto_runtime._internal import watch

from ._asks import describe_ask, in_full, is_clipped
from ._lines import Line
from ._output import Output
from ._presenter import Presenter
from ._spent import describe_spent
from ._steps import Step, steps
from ._stream import streaming
from ._unknown import describe_hold

T = TypeVar("T")
CatchUp = Callable[[Progress], Awaitable[None]]

_STEPS_SHOWN = 12
_QUERY_SECONDS = 5
_BLOCK_SECONDS = 2


@dataclass
class Follower(Generic[T]):
    """Follows one task once. `catch_up` prints whatever else is due, each time the task has moved on."""

    out: Output
    connection: Connection
    handle: TaskHandle[T]
    tenant: str
    presenters: Sequence[Presenter]
    own_worker: bool = False
    catch_up: CatchUp | None = None

    def __post_init__(self) -> None:
        self._began = time.monotonic()
        self._before_ask: Callable[[Sequence[Approval]], Awaitable[None]] | None = None
        self._progress: Progress | None = None
        self._steps: list[Step] = []
        self._printed: set[int] = set()
        self._lists_steps = not self.out.streaming
        self._announced: set[str] = set()
        self._question: tuple[str, asyncio.Task[None]] | None = None
        self._terminal = sys.stderr.isatty() and not self.out.stderr.is_dumb_terminal
        self._interactive = self._terminal and _owns_keyboard()
        self._stop_spinning: Callable[[], None] | None = None

    async def result(self) -> T:
        """Give the task's result, or raise as `TaskHandle.result` does. Cancelling this leaves the task running.

        If its code keeps failing in this command's `own_worker`, where waiting cannot help, raise `TASK_BLOCKED`.
        """
        value = await self._follow(self.handle.result(), None)
        if progress := self._progress:
            took = f"Done in {time.monotonic() - self._began:.1f} s"
            self.out.note([("✓ ", "green"), (f"{took}, {describe_spent(progress.spent)}", "dim")])
        return value

    async def turn(self, message_id: str, sending: Awaitable[T]) -> T:
        """Like `result`, for one turn of a session. Its stages are not listed, since earlier turns' are among them."""
        self._lists_steps = False
        return await self._follow(sending, message_id)

    async def _follow(self, outcome: Awaitable[T], message_id: str | None) -> T:
        result = asyncio.ensure_future(outcome)
        try:
            if not self.out.streaming:
                return await self._wait(result)
            async with streaming(self.out, self.handle, self.connection.settings, message_id) as printer:
                self._before_ask = printer.reach
                return await self._wait(result)
        finally:
            result.cancel()

    async def _wait(self, result: asyncio.Future[T]) -> T:
        watching: asyncio.Task[None] = asyncio.create_task(watch(self.handle, self._look))
        blocked = asyncio.create_task(self._watch_for_block())
        self._resume()
        try:
            racing: list[asyncio.Future[Any]] = [result, blocked]
            await asyncio.wait(racing, return_when=asyncio.FIRST_COMPLETED)
            watching.cancel()
            if not result.done():
                blocked.result()
            with suppress(DittoError):  # The result says what is wrong, if anything is.
                await self._look(running=False)
        finally:
            for task in (watching, blocked):
                task.cancel()
            self._close()
        return result.result()

    async def _watch_for_block(self) -> None:
        client, handle, began, reported = self.connection.client, self.handle, time.time(), None
        announced: set[tuple[str, float]] = set()
        while True:
            await asyncio.sleep(_BLOCK_SECONDS)
            for wait in await find_waits(client, handle.workflow.id):
                if (wait.code, wait.since) not in announced:
                    announced.add((wait.code, wait.since))
                    self.out.note(describe_wait(wait), "yellow")
            if not (block := await find_block(client, handle.workflow.id)):
                continue
            # An older failure may be that of code which has been mended since, so this worker gets its turn.
            if self.own_worker and (
                block.since > began or (reported and block.attempt > reported.attempt + 1)
            ):
                raise DittoError(
                    "TASK_BLOCKED", f"Task {handle.id} is kept, but cannot go on: {block.reason}"
                )
            if reported is None or reported.reason != block.reason:
                reported = block
                earlier = f"Earlier, the task could not go on: {block.reason} Trying again."
                self.out.note(earlier if self.own_worker else block.describe(), "yellow")

    async def _look(self, *, running: bool = True) -> None:
        self._progress = progress = await self.handle.progress(_QUERY_SECONDS)
        try:
            if self.catch_up:
                await self.catch_up(progress)
        except DittoError:  # The asks must not wait for it. It is tried again afterwards.
            await self._show(progress, running)
            raise
        await self._show(progress, running)

    async def _show(self, progress: Progress, running: bool) -> None:
        self._steps = steps(progress.stages, self.presenters, running=running)
        # Progress holds only the latest Graphs, so in a long task the first step may have lost its start.
        for step in self._steps[1:] if progress.graphs > len(progress.stages) else self._steps:
            if step.status != "started" and step.iteration not in self._printed and self._lists_steps:
                self._printed.add(step.iteration)
                self.out.note(step.line)
        if running:
            if self._before_ask and any(each.id not in self._announced for each in progress.approvals):
                await self._before_ask(progress.approvals)
            self._ask(progress.approvals)
            for key in progress.held:
                if key not in self._announced:
                    self._announced.add(key)
                    self.out.note(describe_hold(key, self.tenant))

    def _resume(self) -> None:
        if self._terminal and self._stop_spinning is None and not self.out.streaming:
            self._stop_spinning = self.out.stderr.spin(self._labels)

    def _close(self) -> None:
        """Clear the screen of stages, and withdraw the question if one is open."""
        if self._stop_spinning is not None:
            self._stop_spinning()
            self._stop_spinning = None
        if self._question is not None:
            self._question[1].cancel()
            self._question = None

    def _labels(self) -> list[Line]:
        labels: list[Line] = [step.label for step in self._steps if step.status == "started"]
        return labels[-_STEPS_SHOWN:] or [[("" if self._steps else "Starting", "dim")]]

    def _ask(self, approvals: tuple[Approval, ...]) -> None:
        if self._question is not None:
            id, answering = self._question
            if not answering.done() and any(approval.id == id for approval in approvals):
                return
            self._close()
            self._resume()
        for approval in approvals:
            if approval.id not in self._announced:
                self._announced.add(approval.id)
                if self._interactive:
                    self._close()
                self.out.note(describe_ask(approval, self.handle.id, self.tenant))
                if self._interactive:
                    answering = asyncio.create_task(self._answer(approval))
                    answering.add_done_callback(self._ask_next)
                    self._question = approval.id, answering
                    return

    def _ask_next(self, answering: asyncio.Task[None]) -> None:
        """A question can end without changing the task, as by Ctrl-D, and then no look follows."""
        if self._progress and self._question and self._question[1] is answering:
            self._ask(self._progress.approvals)

    async def _answer(self, approval: Approval) -> None:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed earlier answers nothing.
        choices = "[y]es, [n]o, [a]lways for this tool"
        if is_clipped(approval):
            choices += ", [s]how all of it"
        while True:
            self.out.stderr.write([(f"Allow it? {choices}: ", "bold")], end="")
            line = await _read_line(self.out)
            word = line.strip().lower()
            if word in ("s", "show"):
                await self._show_in_full(approval)
                continue
            with suppress(DittoError):  # Someone else answered first.
                if word in ("y", "yes", "a", "always"):
                    await self.handle.approve(approval.id, remember="this_tool" if word[0] == "a" else None)
                elif word in ("n", "no"):
                    await self.handle.deny(approval.id)
                elif line:
                    continue
            return

    async def _show_in_full(self, approval: Approval) -> None:
        try:
            whole = await in_full(approval, self.connection.settings, self.tenant)
        except DittoError as error:
            self.out.note(f"{error.code}: {error.message}", "red")
            return
        self.out.note(describe_ask(whole, self.handle.id, self.tenant, full=True))


async def _read_line(out: Output) -> str:
    """Read without a thread, which could not be stopped if the ask is answered elsewhere."""
    loop, ready, line = asyncio.get_running_loop(), asyncio.Event(), ""
    loop.add_reader(sys.stdin, ready.set)
    try:
        await ready.wait()
        line = os.read(sys.stdin.fileno(), 1024).decode(errors="replace")
    finally:
        loop.remove_reader(sys.stdin)
        if not line:
            out.note("")
    return line


def _owns_keyboard() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return False
