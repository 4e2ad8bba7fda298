"""The turn protocol, as a pure state machine. Each function gives a new `Record`, or raises and changes nothing."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, JsonValue

from ditto_runtime import ContextRef, DittoError, Value, digest

from .._file import File
from ._commands import Choose, Command, Send
from ._request import Choice, Language, Stage
from ._state import View

WAITING = ("needs_clarification", "awaiting_choice")
UNDECIDED = ("received", "analyzing", "ready")
CALLER_CANCELLED, SUPERSEDED = "CALLER_CANCELLED", "SUPERSEDED"

WINDOW_TURNS = 40
WINDOW_CHARACTERS = 24_000
"""A window of turns that outgrows either limit is halved when it is next archived."""
MAX_UNARCHIVED = 10
"""Revisions that may pile up while none is finished."""


class Turn(Value):
    """A user's turn is a message, which has a `message_id`, or a choice, whose text is the choice's ID."""

    id: str
    role: Literal["user", "assistant"]
    text: str
    revision: int
    message_id: str | None = None
    at: datetime | None = None
    model: str | None = None


class Evidence(Value):
    turn_id: str
    quote: Annotated[str, Field(max_length=1000)]

    @property
    def revision(self) -> int:
        return int(self.turn_id.rpartition("-")[2])


class Known(Value):
    """What the user said about one field. The quote was checked when it was first given."""

    said: JsonValue
    evidence: Evidence
    value: JsonValue = None
    question: str | None = None


class Verdict(Value):
    """How a revision ends."""

    stage: Stage
    text: str
    reason: str | None = None
    missing: tuple[str, ...] = ()
    choices: tuple[Choice, ...] = ()
    files: tuple[File, ...] = ()


class Record(Value):
    """All that a conversation remembers outside Memory. Its size does not grow with the number of turns."""

    revision: int = 0
    stage: Stage = "new"
    reason: str | None = None
    view: View | None = None
    files: tuple[File, ...] = ()
    choice: str | None = None
    intent: Known | None = None
    known: dict[str, Known] = Field(default_factory=dict)
    last_result: str | None = None
    settled: int = 0
    """The last revision whose work ran, or that was cancelled. Only newer words can start the work again."""
    unreported: int = 0
    """If not 0, work since this revision may have had effects that the next view must list."""
    language: Language = "en"
    turns: tuple[Turn, ...] = ()
    """The window: the newest turns, with all that are not archived."""
    turn_count: int = 0
    memory_revision: int = 0
    context: ContextRef | None = None
    in_context: int = 0
    """How many of the window's turns `context` holds."""
    model: str | None = None
    model_calls: int = 0
    scripted: bool = False

    def but(self, **changes: Any) -> "Record":
        return self.model_copy(update=changes)

    @property
    def finished(self) -> bool:
        return self.memory_revision == self.revision

    @property
    def needs(self) -> dict[str, JsonValue]:
        return {name: each.value for name, each in self.known.items() if each.value is not None}

    @property
    def unarchived(self) -> tuple[Turn, ...]:
        return tuple(turn for turn in self.turns if turn.revision > self.memory_revision)


def needs_journal(record: Record, command: Command) -> bool:
    """Say whether only Memory can tell if the command's message ID is new."""
    return (
        isinstance(command, Send)
        and record.turn_count > len(record.turns)
        and all(turn.message_id != command.message_id for turn in record.turns)
    )


def apply(
    record: Record, command: Command, *, max_turns: int, now: datetime, journaled: str | None = None
) -> Record:
    """Accept a message or a choice. `journaled` is the digest of the text that Memory has for a message's ID."""
    revision = record.revision + 1
    if isinstance(command, Send):
        earlier = (digest(turn.text) for turn in record.turns if turn.message_id == command.message_id)
        if (known := next(earlier, journaled)) is not None:
            if known == digest(command.text):
                return record
            raise DittoError(
                "MESSAGE_CONFLICT", f"Message ID {command.message_id} was used for other text. Use a new ID."
            )
        _check_reply(record, command)
        if record.turn_count >= max_turns:
            raise DittoError(
                "CONVERSATION_FULL", f"The conversation has reached its {max_turns} turns. Start a new one."
            )
        if revision - record.memory_revision > MAX_UNARCHIVED:
            raise DittoError(
                "BUSY", f"{MAX_UNARCHIVED} messages are still unanswered. Resume the conversation first."
            )
        said = {"id": f"user-{revision}", **command.model_dump(include={"text", "message_id", "model"})}
    elif isinstance(command, Choose):
        if record.stage != "awaiting_choice" or record.view is None:
            raise DittoError("NOT_AWAITING_CHOICE", f"No choice is on offer: the stage is {record.stage}.")
        _check_reply(record, command)
        if command.choice not in (offered := [choice.id for choice in record.view.choices]):
            raise DittoError("UNKNOWN_CHOICE", f"That is not on offer. Choose one of: {', '.join(offered)}.")
        said = {"id": f"choice-{revision}", "text": command.choice}
    else:
        return record
    return begin(record, Turn(role="user", revision=revision, at=now, **said))


def _check_reply(record: Record, command: Send | Choose) -> None:
    if command.revision != record.revision:
        raise DittoError(
            "STALE_REVISION",
            f"The conversation is at revision {record.revision}, not {command.revision}. Read its view, then reply.",
        )
    if record.stage in WAITING:
        if record.view is None or not record.view.delivered:
            raise DittoError("NOT_DELIVERED", "The question has not been delivered yet. Resume, then reply.")
        if command.token != record.view.token:
            raise DittoError(
                "WRONG_TOKEN", f"A reply needs the token of the view of revision {record.revision}."
            )


def begin(record: Record, turn: Turn) -> Record:
    """Start the revision of an accepted turn. What the last one showed or chose no longer holds."""
    chosen = turn.message_id is None
    return record.but(
        revision=turn.revision,
        stage="ready" if chosen else "received",
        reason=None,
        view=None,
        files=(),
        choice=turn.text if chosen else None,
        language=record.language if chosen else _language(turn.text, record.language),
        model=turn.model or record.model,
        turns=(*record.turns, turn),
        turn_count=record.turn_count + 1,
        # Whoever sent the message waits for this revision's view, and may never read the last one.
        unreported=record.revision if record.reason == SUPERSEDED else record.unreported,
    )


def decide(
    record: Record, id: str, revision: int, verdict: Verdict, analysis: dict[str, Any] | None
) -> Record:
    """Give a revision its view. A verdict that comes late, for an outdated or cancelled revision, is dropped."""
    if revision != record.revision or record.stage not in UNDECIDED:
        return record
    view = View(
        session_id=id,
        revision=revision,
        kind=verdict.stage,
        text=verdict.text,
        missing=verdict.missing,
        choices=verdict.choices,
        analysis=analysis,
        artifact=verdict.files[0] if verdict.files else None,
    )
    has_worked = record.stage == "ready" and verdict.stage in ("completed", "failed")
    # Nobody called a superseded request off, so the next message starts it again unless it says otherwise.
    is_superseded = verdict.reason == SUPERSEDED
    is_settled = has_worked or (verdict.stage == "cancelled" and not is_superseded)
    return record.but(
        stage=verdict.stage,
        reason=verdict.reason,
        view=_with_token(view),
        files=verdict.files,
        last_result=verdict.text if verdict.stage == "completed" or is_superseded else record.last_result,
        settled=revision if is_settled else record.settled,
    )


def report(record: Record, effects: str) -> Record:
    """Add what unfinished work did, if anything, to a view that is not yet delivered."""
    view = record.view
    if view is not None and effects:
        view = _with_token(view.model_copy(update={"text": f"{view.text}\n{effects}"}))
    return record.but(view=view, unreported=0)


def _with_token(view: View) -> View:
    return view.model_copy(update={"token": token_of(view)})


def token_of(view: View) -> str:
    return digest(view.model_dump(mode="json", exclude={"token", "delivered"}))


def deliver(record: Record, revision: int) -> Record:
    """Note that a view has reached the user. That adds the assistant's turn, once."""
    view = record.view
    if view is None or view.delivered or view.revision != revision:
        return record
    turn = Turn(id=f"assistant-{revision}", role="assistant", text=view.text, revision=revision)
    return record.but(
        view=view.model_copy(update={"delivered": True}),
        turns=(*record.turns, turn),
        turn_count=record.turn_count + 1,
    )


def archive(record: Record) -> Record:
    """Give what Memory keeps of a revision: the record, with only the turns that no earlier archive has."""
    return record.but(turns=record.unarchived)


def acknowledge(record: Record) -> Record:
    """Note that Memory has the revision. Only now may old turns leave the window."""
    record = record.but(memory_revision=record.revision)
    if _fits(record.turns, 1):
        return record
    turns = record.turns
    while turns and (turns[0].role != "user" or not _fits(turns, 2)):
        turns = turns[1:]
    return record.but(turns=turns, context=None, in_context=0)


def restore(archives: Sequence[Record], received: Sequence[Turn]) -> Record:
    """Rebuild a record from the newest archives and the newest accepted turns, both oldest first."""
    record = Record()
    if archives:
        last = archives[-1]
        # An archive whose acknowledgement was lost shares its turns with the next.
        turns = list({turn.id: turn for each in archives for turn in each.turns}.values())[-last.in_context :]
        roles = {(turn.revision, turn.role) for turn in turns}
        revisions = range(turns[0].revision, last.revision + 1) if turns else ()
        if len(turns) != last.in_context or any((revision, "user") not in roles for revision in revisions):
            raise _damaged(last.revision)
        record = acknowledge(last.but(turns=tuple(turns)))
    for turn in received:
        if turn.revision > record.revision + 1:
            raise _damaged(turn.revision)
        if turn.revision > record.revision:
            record = begin(record, turn)
    return record


def _damaged(revision: int) -> DittoError:
    return DittoError(
        "INVALID_STATE",
        f"Memory lacks some of the turns before revision {revision}. Restore its backup, or start a new conversation.",
    )


def _fits(turns: Sequence[Turn], share: int) -> bool:
    characters = sum(len(turn.text) for turn in turns)
    return len(turns) * share <= WINDOW_TURNS and characters * share <= WINDOW_CHARACTERS


def _language(text: str, before: Language) -> Language:
    """Tell Chinese from the rest. A short answer such as "JSON" leaves the language as it was."""
    han, words = len(re.findall("[\u4e00-\u9fff]", text)), len(re.findall("[A-Za-z]{2,}", text))
    if re.search("[\u3040-\u30ff]", text):
        return "en"
    if han and han >= words:
        return "zh"
    return "en" if words >= 3 else before
