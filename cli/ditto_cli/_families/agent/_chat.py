"""`dittoctl agent` in a session: one message, or a chat on the terminal."""

import asyncio
import signal
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ditto_activities._internal import has_begun, read_session_options
from ditto_cli._connect import connected
from ditto_cli._keyboard import read_line
from ditto_cli._options import Payload, TaskFlags
from ditto_cli._output import Output, dittoctl
from ditto_cli._session import Session as Invocation
from ditto_runtime import Artifact, Ditto, DittoError
from ditto_workflows.agent import AgentOptions, AgentResult, Session
from ditto_workflows.agent._internal import IDLE_SECONDS, INTERRUPT

from ._calls import show_calls
from ._run import show_result

_EARLIER_SHOWN = 10
_LOOK_SECONDS = 0.05


class Chat:
    """The bundled agent's session that a command names."""

    def __init__(self, invocation: Invocation, options: AgentOptions) -> None:
        flags = invocation.flags
        self.invocation, self.out = invocation, invocation.out
        self.session = Session[Any](
            invocation.ditto,
            options,
            flags.id,
            model=flags.model,
            layout=flags.layout,
            # The workflow should not outlast the only worker that serves it.
            idle_seconds=0 if invocation.own_worker else IDLE_SECONDS,
        )

    @classmethod
    async def open(
        cls, invocation: Invocation, given: Mapping[str, Any], limits: Mapping[str, Any]
    ) -> "Chat":
        """What the command line leaves out stays as it was in the session's last turn."""
        flags = invocation.flags
        last = await read_session_options(invocation.stores, flags.tenant, flags.id)
        budget = dict(last.budget) | dict(limits)
        return cls(invocation, AgentOptions.model_validate({**dict(last), **given, "budget": budget}))

    async def say(
        self, text: str, message_id: str | None, attachments: Sequence[Artifact] = (), steer: bool = False
    ) -> Payload:
        """Send one message, and print its turn's result."""
        out, invocation, flags = self.out, self.invocation, self.invocation.flags
        id = uuid.uuid4().hex[:12] if message_id is None else message_id
        again = f"run the command again with --session {flags.id} --message-id {id}"
        if flags.detach:
            await self.session.submit(text, message_id=id, attachments=attachments, steer=steer)
            out.say(f"Message {id} is queued. For its answer, {again} and without --detach.")
            return {"task_id": flags.id, "message_id": id, "status": "queued"}
        interrupt = dittoctl("agent", "--session", flags.id, "--interrupt", tenant=flags.tenant)
        out.if_interrupted = f"The turn is kept.\n  Resume: {again}\n  End it: {interrupt}"
        try:
            result = await self._turn(text, id, attachments, steer)
        except DittoError as error:
            if error.code not in ("INVALID_INPUT", "MESSAGE_CONFLICT", "TASK_CONFLICT", "TASK_PRUNED"):
                out.note(f"To finish this turn, {again}.")
            raise
        return {"message_id": id, **await show_result(invocation.result_context(), result)}

    async def converse(self, attachments: Sequence[Artifact]) -> Payload:
        """Chat until Ctrl-D. `attachments` go with the first message."""
        out = self.out
        out.note("Type a message. Ctrl-C interrupts a turn, and Ctrl-D leaves.")
        if await self._has_begun():
            await self.show_messages(_EARLIER_SHOWN)
        kept = out.if_interrupted = f"Go on with --session {self.session.id}"
        unfinished: tuple[str, str, Sequence[Artifact]] | None = None
        while (line := await read_line()) is not None:
            if line.strip():
                unfinished, attachments = (line, uuid.uuid4().hex[:12], attachments), ()
            if unfinished is None:
                continue
            try:
                with self._interrupting(unfinished[1]):
                    result = await self._turn(*unfinished, steer=False)
            except DittoError as error:
                out.error(error.code, error.message)
                out.note("An empty line tries this message again.")
            else:
                unfinished = None
                await show_result(self.invocation.result_context(), result)
        out.exit_code = 0
        out.note(f"\n{kept}")
        return {}

    async def show_messages(self, limit: int = 100) -> Payload:
        if not await self._has_begun():  # Asking would start it, and take the ID for the bundled agent.
            raise DittoError(
                "TASK_NOT_FOUND", f"There is no session {self.session.id}. A message starts one."
            )
        out, messages = self.out, await self.session.messages(limit)
        for message in messages:
            out.say(f"\n> {message.text}", "bold")
            if (result := message.result) is None:
                out.say(f"Message {message.id} is {message.status}.", "yellow")
            else:
                out.say(result.detail if result.answer is None else str(result.answer))
        return {"task_id": self.session.id, "messages": messages}

    async def _turn(
        self, text: str, id: str, attachments: Sequence[Artifact], steer: bool
    ) -> AgentResult[Any]:
        invocation, handle = self.invocation, self.session.handle
        await show_calls(invocation, only_new=True)
        sending = asyncio.create_task(
            self.session.send(text, message_id=id, attachments=attachments, steer=steer)
        )
        try:
            while not (sending.done() or await self._is_open()):
                await asyncio.wait([sending], timeout=_LOOK_SECONDS)
            result: AgentResult[Any] = await invocation.follower(handle).turn(id, sending)
            return result
        finally:
            sending.cancel()

    async def _has_begun(self) -> bool:
        stores, tenant = self.invocation.stores, self.invocation.flags.tenant
        return await has_begun(stores, tenant, self.session.id) or await self._is_open()

    async def _is_open(self) -> bool:
        with suppress(DittoError):  # Sending says what is wrong, if anything is.
            return (await self.session.handle.describe()).status == "running"
        return False

    @contextmanager
    def _interrupting(self, message_id: str) -> Iterator[None]:
        """Make the first Ctrl-C interrupt the turn. A second one ends the command, as usual."""
        loop, usual = asyncio.get_running_loop(), signal.getsignal(signal.SIGINT)

        def interrupt(*_: object) -> None:
            signal.signal(signal.SIGINT, usual)
            asyncio.run_coroutine_threadsafe(self.session.interrupt(message_id), loop)

        signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)


async def interrupt_turn(out: Output, flags: TaskFlags, message_id: str | None) -> Payload:
    """This is a signal, so it needs no worker and no model, and reaches the session of any agent."""
    async with connected(out) as connection:
        handle = Ditto(connection.client, tenant=flags.tenant).task(flags.id)
        info = await handle.describe()
        if not info.workflow.endswith(".session"):
            raise DittoError(
                "INVALID_INPUT", f"Task {flags.id} is no session. End it with `dittoctl cancel`."
            )
        if info.status != "running":
            out.say(f"Session {flags.id} has no turn to interrupt.")
            return {"task_id": flags.id, "status": "idle"}
        await handle.signal(INTERRUPT, {"message_id": message_id})
    out.say("The interrupt is recorded. Calls that have begun finish first.")
    return {"task_id": flags.id, "status": "interrupting"}
