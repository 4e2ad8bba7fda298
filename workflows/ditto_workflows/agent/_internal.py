"""All that the other packages use beyond the public names. None of it is promised to users."""

from . import _graphs as graphs
from ._contracts import CLOSE, OPEN, Closed, Closing, Opened, Opening
from ._transcript import outcome_of
from ._watching import CALLS, CallEvent
