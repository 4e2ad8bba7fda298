"""The activities' side. No node waits for Redis, and no fault of Redis reaches one."""

import asyncio
import logging
import secrets
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from temporalio import activity

from ditto_runtime import DittoError, Event, MemoryDraft, TurnEndEvent, UsageEvent
from ditto_runtime._internal import Part, Step

from .._parts import by_reference
from .._settings import Settings
from ..models._messages import ModelReply
from ..stores._bundle import Stores
from ..stores._memos import engine_tenant
from ._exchanges import Exchanges
from ._journal import Entry, Origin, as_fields
from ._streams import Note, Streams, TextKind, stream_key

MAX_WAITING = 10_000
_BATCH = 500
_PIECE_CHARACTERS = 2000
_NOTE_SECONDS = 0.025
_LINGER_SECONDS = 0.1
_FLUSH_SECONDS = 0.5
_PAUSE_SECONDS = 1

_log = logging.getLogger("ditto.events")


def entry_for(step: Step, *events: Event, text: Part = "") -> list[MemoryDraft]:
    """Give the records to commit with a step. Call `Publisher.saved` afterwards. `text` is the first event's."""
    return Entry(origin=_origin(step), text=text, events=as_fields(events)).drafts()


class Publisher:
    """Sends notes in the background, in order. If too many wait, the oldest are dropped."""

    def __init__(self, settings: Settings, stores: Stores) -> None:
        self._settings, self.stores = settings, stores
        self._streams = Streams(settings.redis_url)
        self._waiting: deque[tuple[str, Note]] = deque(maxlen=MAX_WAITING)
        self._sending: asyncio.Task[None] | None = None
        self._linger: asyncio.TimerHandle | None = None
        self._is_failing = False

    @asynccontextmanager
    async def reply(self, step: Step) -> AsyncIterator["LiveReply"]:
        """Enclose a model call and its commit. Readers drop the pieces of a reply that was not committed."""
        live = LiveReply(self, step)
        try:
            yield live
        except Exception as error:
            await live.exchanges.save_rest(error)
            raise
        else:
            await live.exchanges.save_rest(None)
        finally:
            live.end()

    async def record(self, step: Step, *events: Event, text: Part = "") -> None:
        """Commit events that belong to no other commit. A re-run that gets here tells of them again."""
        run = str(activity.info().workflow_run_id)[-8:]
        entry = Entry(origin=_origin(step), text=text, run=run, events=as_fields(events))
        await self.stores.memory.write(engine_tenant(step.tenant), entry.drafts())
        self.saved(step, ends_turn=isinstance(events[-1], TurnEndEvent))

    def saved(self, step: Step, *, ends_turn: bool = False) -> None:
        """Tell the step's readers to look in Memory."""
        self.send(self.keys(step), Note(kind="turn_end" if ends_turn else "saved"))

    def keys(self, step: Step) -> list[str]:
        tasks = (step.task, *step.ancestors)
        return [stream_key(self._settings, self.stores.id, step.tenant, task) for task in tasks]

    def send(self, keys: list[str], note: Note) -> None:
        if self._settings.redis_url is None:
            return
        self._waiting.extend((key, note) for key in keys)
        if note.text:
            self._start_sending()
        elif self._linger is None:  # A round trip costs far more than a note, so these wait for company.
            self._linger = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self._start_sending)

    def _start_sending(self) -> None:
        if self._linger is not None:
            self._linger.cancel()
            self._linger = None
        if self._sending is None or self._sending.done():
            self._sending = asyncio.create_task(self._send_waiting())

    async def close(self) -> None:
        if self._linger is not None:
            self._start_sending()
        if self._sending is not None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._sending, 0 if self._is_failing else _FLUSH_SECONDS)
        await self._streams.close()

    async def _send_waiting(self) -> None:
        while self._waiting:
            batch = [self._waiting.popleft() for _ in range(min(len(self._waiting), _BATCH))]
            try:
                await self._streams.append(batch)
                self._is_failing = False
            except DittoError as error:
                if not self._is_failing:
                    _log.warning("Readers get whole steps only, for now. %s", error.message)
                self._is_failing = True
                self._waiting.clear()
                await asyncio.sleep(_PAUSE_SECONDS)


class LiveReply:
    """One attempt's reply, as it is written."""

    def __init__(self, publisher: Publisher, step: Step) -> None:
        self._publisher, self.step = publisher, step
        self._origin, self._keys = _origin(step), publisher.keys(step)
        self.reply: ModelReply | None = None
        """The whole of it, once the model has answered."""
        self._unsent: list[str] = []
        self._unsent_kind: TextKind = "text"
        self._loop, self._next_note = asyncio.get_running_loop(), 0.0
        self._timer: asyncio.TimerHandle | None = None
        self.exchanges = Exchanges(publisher.stores, step)
        self._begin()

    def add(self, kind: TextKind, piece: str) -> None:
        """A note costs far more than a piece, so pieces that follow each other closely share one."""
        if not piece:
            return
        if kind != self._unsent_kind:
            self._flush()
        piece, self._unsent_kind = _encodable(piece), kind
        self._pieces[kind].append(piece)
        self._unsent.append(piece)
        if self._timer is None:
            self._timer = self._loop.call_at(self._next_note, self._flush)

    def restart(self) -> None:
        """Have readers drop what they have, since another reply takes its place."""
        if any(self._pieces.values()):
            self._flush()
            self._begin()

    def end(self) -> None:
        self._flush()
        self._send(Note(kind="end", reply=self._id))

    async def entry(self, *events: Event, refused: bool = False) -> list[MemoryDraft]:
        """Give the records to commit with the reply. Readers drop the text of one that is `refused`."""
        self._flush()
        if (reply := self.reply) is None:
            return await self.exchanges.drafts()
        text = "" if refused else reply.text
        usage = UsageEvent(usage=reply.usage, model=reply.model, scripted=reply.scripted)
        artifacts = self._publisher.stores.artifacts(self.step.tenant)
        continues = _encodable(text).startswith("".join(self._pieces["text"]))
        entry = Entry(
            origin=self._origin,
            reply=self._id if continues else secrets.token_hex(4),
            reasoning=await by_reference("".join(self._pieces["reasoning"]), artifacts),
            text=await by_reference(text, artifacts),
            events=as_fields([*events, usage]),
        )
        return [*entry.drafts(), *await self.exchanges.drafts()]

    def _begin(self) -> None:
        # Not the attempt's number, which starts again in a re-run.
        self._id = secrets.token_hex(4)
        self._pieces: dict[TextKind, list[str]] = {"text": [], "reasoning": []}
        self._lengths = dict.fromkeys(self._pieces, 0)
        self._send(Note(kind="begin", reply=self._id, origin=self._origin))

    def _flush(self) -> None:
        if self._timer is None:
            return
        self._timer.cancel()
        kind, unsent = self._unsent_kind, "".join(self._unsent)
        self._unsent, self._timer, self._next_note = [], None, self._loop.time() + _NOTE_SECONDS
        for start in range(0, len(unsent), _PIECE_CHARACTERS):
            text = unsent[start : start + _PIECE_CHARACTERS]
            self._send(Note(kind=kind, reply=self._id, offset=self._lengths[kind], text=text))
            self._lengths[kind] += len(text)

    def _send(self, note: Note) -> None:
        self._publisher.send(self._keys, note)


def _origin(step: Step) -> Origin:
    return Origin.of(step, activity.info().attempt)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
