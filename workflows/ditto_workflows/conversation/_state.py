"""What a conversation shows its client."""

from pydantic import JsonValue

from ditto_runtime import Value
from ditto_runtime._internal import Envelope

from .._file import File
from ._request import Choice, Stage


class View(Value):
    """What one revision shows the user. `token` ties a reply to it, and is not authentication."""

    # Tokens and exported files hold every field, so a new one must be left out while it has its default.
    session_id: str
    revision: int
    kind: Stage
    text: str
    missing: tuple[str, ...] = ()
    choices: tuple[Choice, ...] = ()
    analysis: dict[str, JsonValue] | None = None
    artifact: File | None = None
    token: str = ""
    delivered: bool = False


class Fault(Value):
    code: str
    message: str


class Rejection(Fault):
    """A signal that was refused, and so changed nothing."""

    signal: str
    message_id: str | None = None


class State(Envelope):
    """Where a conversation stands."""

    id: str
    status: Stage
    reason: str | None = None
    revision: int = 0
    view: View | None = None
    files: tuple[File, ...] = ()
    """What this revision's work made. The first is the view's `artifact`."""
    memory_revision: int = 0
    """The last revision that Memory has archived."""
    turns: int = 0
    model_calls: int = 0
    scripted: bool = False
    error: Fault | None = None
    """Why this revision is unfinished. `resume` tries again."""
    queued: int = 0
    """Commands that have arrived and are not yet checked."""
    rejected: tuple[Rejection, ...] = ()
    """The last 20 signals that were refused since the conversation was last restored."""
