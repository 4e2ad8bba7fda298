"""Merges the journal's entries and the stream's notes into events, each with a cursor. It does no I/O.

A cursor holds no position in Redis. It counts the entries that were delivered, and the characters of each reply
that is still being written. So it outlives the stream, and a note that is lost or comes twice does no harm: a
piece is used only if it continues what was delivered, and the entry later supplies the rest.
"""

import base64
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from ditto_runtime import (
    Approval,
    AskEvent,
    DiscardEvent,
    DittoError,
    EndEvent,
    Event,
    ReasoningEvent,
    ResultEvent,
    TextEvent,
    TurnEndEvent,
    digest,
)

from ._journal import Entry, Origin, Saved
from ._streams import Note

EventT = TypeVar("EventT", bound=BaseModel)

_PIECES: dict[str, type[TextEvent | ReasoningEvent]] = {"reasoning": ReasoningEvent, "text": TextEvent}


class _Open(BaseModel):
    origin: Origin
    lengths: dict[str, int] = Field(default_factory=dict)


class _Cursor(BaseModel):
    task: str
    entries: int = Field(default=0, ge=0)
    checksum: int = 0
    """Of those entries' names, in any order."""
    partly: tuple[str, int] | None = None
    """An entry's name, and how many of its events were delivered."""
    replies: dict[str, _Open] = Field(default_factory=dict)
    asks: list[str] = Field(default_factory=list)
    """The asks that were delivered and may still wait."""


class Position:
    """How far one reader of `task` has come. Exhaust each iterator before the next call."""

    def __init__(self, tenant: str, task: str, cursor: str | None) -> None:
        self._task = task
        self._at = _parse(cursor, digest([tenant, task])[:6])
        self.known: set[str] = set()
        """The names of the entries that were delivered."""
        self._finished: set[tuple[str, str]] = set()
        self._latest: dict[tuple[str, str], Entry] = {}
        self._asks: dict[str, tuple[Origin, AskEvent]] = {}

    def resume(self, journal: Sequence[Saved]) -> Iterator[Event]:
        """Pass over what the cursor has seen. If those are not the first entries, start again."""
        at, seen, checksum = self._at, journal[: self._at.entries], 0
        for name, _ in seen:
            checksum ^= _checksum(name)
        following = [name for name, _ in journal[at.entries : at.entries + 1]]
        if (
            len(seen) == at.entries
            and checksum == at.checksum
            and (not at.partly or [at.partly[0]] == following)
        ):
            for saved in seen:
                self._remember(saved)
        else:
            self._at = _Cursor(task=at.task)
            yield self._stamp(DiscardEvent())

    def entry(self, saved: Saved, reasoning: str, text: str) -> Iterator[Event]:
        """Give what is new in a finished step. `reasoning` and `text` are the entry's, read from the store."""
        at, entry, origin = self._at, saved.entry, saved.entry.origin
        if entry.reply:
            yield from self._open(entry.reply, origin)
            yield from self._piece(entry.reply, "reasoning", 0, reasoning)
            yield from self._piece(entry.reply, "text", 0, text)
        events = [] if entry.same_as(self._latest.get(origin.key)) else entry.known_events()
        if events and text and not entry.reply:
            events[0] = events[0].model_copy(update={"text": text})
        if any(isinstance(event, TurnEndEvent) for event in events):
            yield from self._drop_all()
        for index, event in enumerate(events):
            if isinstance(event, AskEvent):  # A re-run asks again under the same ID.
                at.asks = [id for id in at.asks if id != event.approval.id]
            elif at.partly is None or index >= at.partly[1]:
                at.partly = saved.name, index + 1
                yield self._stamp(event, origin)
        at.replies.pop(entry.reply, None)
        at.entries, at.checksum, at.partly = at.entries + 1, at.checksum ^ _checksum(saved.name), None
        self._remember(saved)

    def notes(self, notes: Sequence[Note]) -> Iterator[Event]:
        """Give the new pieces. Read the journal first, unless all the notes are pieces."""
        current = _still_written(notes)
        for note in notes:
            if note.origin is not None:
                if note.reply in current and note.origin.key not in self._finished:
                    yield from self._open(note.reply, note.origin)
            elif note.kind == "end":
                yield from self._drop(note.reply)
            elif note.kind in _PIECES and note.reply in self._at.replies:
                yield from self._piece(note.reply, note.kind, note.offset, note.text)

    def expects_ask(self, now: float) -> bool:
        """Whether a call has asked, and the reader has not been told."""
        return any(
            id not in self._at.asks and ask.approval.expires_at > now for id, (_, ask) in self._asks.items()
        )

    def is_new(self, approval: Approval) -> bool:
        return approval.id in self._asks and approval.id not in self._at.asks

    def asks(self, waiting: Sequence[Approval]) -> Iterator[Event]:
        """Give the new asks among those that the workflow holds. Before it does, it would refuse an answer."""
        at = self._at
        at.asks = [each.id for each in waiting if each.id in at.asks]
        for approval in waiting:
            if self.is_new(approval):
                origin, ask = self._asks[approval.id]
                at.asks.append(approval.id)
                yield self._stamp(ask.model_copy(update={"approval": approval}), origin)

    def end(self, event: EndEvent) -> Iterator[Event]:
        yield from self._drop_all()
        yield self._stamp(event)

    def _remember(self, saved: Saved) -> None:
        origin = saved.entry.origin
        self.known.add(saved.name)
        if saved.entry.reply:
            self._finished.add(origin.key)
        else:
            self._latest[origin.key] = saved.entry
        for event in saved.entry.known_events():
            if isinstance(event, AskEvent):
                self._asks[event.approval.id] = origin, event
            elif isinstance(event, ResultEvent):
                self._asks = {id: ask for id, ask in self._asks.items() if ask[0].key != origin.key}
            elif isinstance(event, TurnEndEvent):
                self._asks.clear()

    def _open(self, reply: str, origin: Origin) -> Iterator[Event]:
        """Make `reply` the step's reply, in place of another attempt's or an earlier run's."""
        replies = self._at.replies
        if reply in replies:
            return
        others = [id for id, other in replies.items() if other.origin.key == origin.key]
        replaced = [replies.pop(id) for id in others]
        replies[reply] = _Open(origin=origin)
        if shown := [other.origin for other in replaced if other.lengths]:
            yield self._stamp(DiscardEvent(), shown[0])
        elif origin.key in self._finished:
            yield self._stamp(DiscardEvent(), origin)

    def _piece(self, reply: str, kind: str, offset: int, text: str) -> Iterator[Event]:
        opened = self._at.replies[reply]
        delivered = opened.lengths.get(kind, 0)
        if offset <= delivered < offset + len(text):
            opened.lengths[kind] = offset + len(text)
            yield self._stamp(_PIECES[kind](text=text[delivered - offset :]), opened.origin)

    def _drop(self, reply: str) -> Iterator[Event]:
        dropped = self._at.replies.pop(reply, None)
        if dropped is not None and dropped.lengths:
            yield self._stamp(DiscardEvent(), dropped.origin)

    def _drop_all(self) -> Iterator[Event]:
        for reply in list(self._at.replies):
            yield from self._drop(reply)

    def _stamp(self, event: EventT, origin: Origin | None = None) -> EventT:
        cursor = base64.urlsafe_b64encode(self._at.model_dump_json(exclude_defaults=True).encode())
        fields: dict[str, Any] = {"cursor": cursor.decode(), "task": self._task}
        if origin is not None:
            depth = origin.readers.index(self._task)
            fields |= {"task": origin.task, "depth": depth, "step": origin.step, "attempt": origin.attempt}
        return event.model_copy(update=fields)


def _still_written(notes: Sequence[Note]) -> set[str]:
    """Give the replies that begin in these notes, unless a later note shows that they are over."""
    latest: dict[tuple[str, str], str] = {}
    for note in notes:
        if note.origin is not None:
            latest[note.origin.key] = note.reply
        elif note.kind == "turn_end":
            latest.clear()
    return set(latest.values()) - {note.reply for note in notes if note.kind == "end"}


def _parse(cursor: str | None, task: str) -> _Cursor:
    if cursor is None:
        return _Cursor(task=task)
    try:
        parsed = _Cursor.model_validate_json(base64.urlsafe_b64decode(cursor))
    except ValueError:
        raise DittoError("INVALID_INPUT", "That is no cursor. Give an event's `cursor`, or None.") from None
    if parsed.task != task:
        raise DittoError("INVALID_INPUT", "That cursor is from the events of another task.")
    return parsed


def _checksum(name: str) -> int:
    return int(name[:8], 16)
