"""Opens a conversation for a command, and prints its views."""

import asyncio
import json
import sys
from collections.abc import Awaitable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ditto_activities._internal import export_conversation
from ditto_cli._asks import describe_ask
from ditto_cli._keyboard import read_line
from ditto_cli._lines import Line
from ditto_cli._options import Payload
from ditto_cli._output import dittoctl
from ditto_cli._results import with_paths
from ditto_cli._session import Session
from ditto_runtime import DittoError, TaskHandle
from ditto_runtime._internal import watch
from ditto_workflows.conversation import Application, Conversation, Setup, State
from ditto_workflows.conversation._internal import WAITING, child_id

_STYLES = {"completed": "green", "blocked": "red", "failed": "red", "answered": "cyan", "cancelled": "dim"}
_WITHDRAW_SECONDS = 2
"""How long a new message gets to withdraw the asks before it, so that they are not shown again."""


@dataclass
class Chat:
    """`folder` is --out, and `app` is --app."""

    session: Session
    application: Application[Any, Any]
    setup: Setup
    folder: Path | None
    app: str | None = None

    def __post_init__(self) -> None:
        session, flags = self.session, self.session.flags
        self.out = session.out
        self._typing: asyncio.Task[str | None] | None = None
        self.out.if_interrupted = f"Conversation {flags.id} is kept. Run the command again to go on."
        self._folder = session.result_context(self.folder).folder.absolute()
        model = None if session.scripted else flags.model
        self.conversation = Conversation(
            session.ditto, self.application, flags.id, self.setup, model=model, layout=flags.layout
        )

    async def present(self, state: State) -> Payload:
        """Export the files, print the view, and give the turn's JSON."""
        session = self.session
        self._show(state)
        await export_conversation(
            state, session.stores.memory, session.artifacts, session.flags.tenant, self._folder
        )
        for file in state.files:
            self.out.say([("File  ", "bold"), str(self._folder / file.file)])
        self.out.exit_code = int(state.status == "failed")
        return {
            "task_id": state.id,
            **state.model_dump(mode="json", exclude={"id"}),
            "files": with_paths(state.files, self._folder),
            "directory": str(self._folder),
        }

    def hint(self, state: State) -> None:
        """Say how a waiting conversation goes on."""
        if state.view and state.status in WAITING:
            reply = ("--choice", state.view.choices[0].id) if state.view.choices else ("--message", "...")
            self.out.say(f"\nReply with: {self._command(*reply)}", "dim")

    async def finish(self, turn: Awaitable[State]) -> State:
        """Wait for one turn, and show each call that its work waits to have approved."""
        showing = asyncio.create_task(self._show_asks(asyncio.Event()))
        try:
            return await turn
        finally:
            showing.cancel()

    async def converse(self) -> Payload:
        """Talk on the terminal until Ctrl-D. Each line answers the view that was last shown."""
        out, conversation = self.out, self.conversation
        out.note("Type a message. An empty line shows where things stand, and Ctrl-D leaves.")
        state = await self._waiting(conversation.resume())
        if state.revision == 0:
            purpose = self.application.purpose
            out.say(purpose if isinstance(purpose, str) else next(iter(purpose.values())))
        await self.present(state)
        while (line := await self._next_line()) is not None:
            try:
                state = await self._waiting(self._answer(state, line.strip()))
            except DittoError as error:
                out.error(error.code, error.message)
                before, state = state, await conversation.state()
                if state.error:
                    out.note("Your message is kept. An empty line tries again.")
                if state.view is None or state.view == before.view:
                    continue
            await self.present(state)
        out.exit_code = 0
        out.note(f"\n{out.if_interrupted}")
        return {}

    def _command(self, *arguments: str) -> str:
        app = ("--app", self.app) if self.app else ()
        return dittoctl("chat", self.conversation.id, *app, *arguments, tenant=self.session.flags.tenant)

    async def _next_line(self) -> str | None:
        line, self._typing = await (self._typing or read_line()), None
        return line

    def _answer(self, state: State, line: str) -> Awaitable[State]:
        if not line:
            return self.conversation.resume()
        view = state.view
        seen: dict[str, Any] = {"revision": state.revision, "token": view and view.token}
        for number, choice in enumerate(view.choices if view else (), 1):
            if line.casefold() in (str(number), choice.id.casefold()):
                return self.conversation.choose(choice.id, **seen)
        return self.conversation.send(line, **seen)

    async def _waiting(self, pending: Awaitable[State]) -> State:
        """Wait for a turn. Once its work asks, the user may type a correction, which ends the wait."""
        turn, asked = asyncio.ensure_future(pending), asyncio.Event()
        showing, asking = asyncio.create_task(self._show_asks(asked)), asyncio.create_task(asked.wait())
        try:
            with self.out.stderr.status("") if sys.stderr.isatty() else nullcontext():
                await asyncio.wait([turn, asking], return_when=asyncio.FIRST_COMPLETED)
            if not turn.done():
                self.out.note("A message now withdraws it.", "dim")
                self._typing = asyncio.create_task(read_line())
                await asyncio.wait([turn, self._typing], return_when=asyncio.FIRST_COMPLETED)
            return turn.result() if turn.done() else await self.conversation.state()
        finally:
            for task in (turn, showing, asking):
                task.cancel()

    async def _show_asks(self, asked: asyncio.Event) -> None:
        shown: set[str] = set()

        async def look(task: TaskHandle[Any]) -> None:
            # History is free to read. Only a query knows of a withdrawal that no worker has seen yet.
            has_new = any(each.id not in shown for each in await task.approvals())
            if has_new and (await self.conversation.state()).status == "ready":
                for approval in (await task.progress()).approvals:
                    if approval.id not in shown:
                        shown.add(approval.id)
                        self.out.note(describe_ask(approval, task.id, self.session.flags.tenant))
                        self.out.note(f"  {self._command('--cancel')}", "dim")
                        asked.set()

        await asyncio.sleep(_WITHDRAW_SECONDS)
        tasks = [self.session.ditto.task(self.conversation.id), *await self._unrelayed_children()]
        await asyncio.gather(*(watch(task, partial(look, task)) for task in tasks))

    async def _unrelayed_children(self) -> list[TaskHandle[Any]]:
        """A child task that the first release started does not show its asks in the conversation."""
        # The work may have no child task. If anything else is wrong, the turn says so.
        with suppress(DittoError):
            state = await self.conversation.state()
            child = self.session.ditto.task(child_id(state.id, state.revision))
            if not (await child._first_input() or {}).get("parent"):
                return [child]
        return []

    def _show(self, state: State) -> None:
        out, view = self.out, state.view
        if view is None:
            if state.revision:
                out.say(f"Revision {state.revision} is {state.status}.")
            return
        reason = f" ({state.reason})" if state.reason and state.status not in WAITING else ""
        heading = f"{view.kind.replace('_', ' ')}{reason}"
        details = f"  revision {view.revision}{', scripted model' if state.scripted else ''}"
        out.say()
        out.say([(heading, f"bold {_STYLES.get(view.kind, 'yellow')}"), (details, "dim")])
        if view.analysis and view.kind not in ("answered", "cancelled"):
            rows: list[list[Line]] = []
            quotes: Any = view.analysis["evidence"]
            for name, value in view.analysis.items():
                if name in quotes and name != "intent":
                    shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
                    rows.append([[(f"  {name}", "dim")], shown, [(f"“{quotes[name]['quote']}”", "dim")]])
            out.grid(rows)
        out.say(view.text)
        for number, choice in enumerate(view.choices, 1):
            out.say(f"  {number}. {choice.id}: {choice.label}")
