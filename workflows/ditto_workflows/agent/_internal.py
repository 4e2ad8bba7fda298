"""All that the other packages use beyond the public names. None of it is promised to users."""

from . import _graphs as graphs
from . import _session_stages as stages
from ._attachments import MAX_ATTACHMENT_BYTES
from ._bundled import SessionLoop
from ._contracts import CLOSE, OPEN, Closed, Closing, Opened, Opening
from ._delegation import REPORT, Reporting, report
from ._session_protocol import IDLE_SECONDS, INTERRUPT, MESSAGE, MessagePage, Send
from ._transcript import outcome_of
from ._watching import CALLS, CALLS_PER_PAGE, CallEvent
