"""Running and testing on one machine: the embedded stack, the scripted model and the test kit."""

from ._embedded import Embedded, embedded
from ._kit._points import CrashPoint
from ._kit._process import WorkerProcess
from ._scripted import ScriptedModel, ScriptedReply, ScriptedRequest

__all__ = [
    "CrashPoint",
    "Embedded",
    "ScriptedModel",
    "ScriptedReply",
    "ScriptedRequest",
    "WorkerProcess",
    "embedded",
]
