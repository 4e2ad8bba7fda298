"""All that the other packages use beyond the public names. None of it is promised to users."""

from . import _graphs as graphs
from . import _session_stages as session_stages
from ._attachments import MAX_ATTACHMENT_BYTES
from ._bundled import SessionLoop
from ._contracts import CLOSE, OPEN, Closed, Closing, Opened, Opening
from ._delegation import REPORT, Reporting, report
from ._session_protocol import IDLE_SECONDS, INTERRUPT, MESSAGE, MessagePage, Send
from ._session_stages import (
    ASK_USER,
    CLOSE_TURN,
    FAIL_TURN,
    JOIN,
    OPEN_TURN,
    READ,
    RECEIVE,
    Join,
    Reading,
    Received,
    Receiving,
    TurnClosing,
    TurnOpened,
    TurnOpening,
    TurnStart,
    UserMessage,
    Window,
    message_conflict,
)
from ._transcript import outcome_of
from ._watching import CALLS, CALLS_PER_PAGE, CallEvent
