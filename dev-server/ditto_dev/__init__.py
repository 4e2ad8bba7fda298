"""Running and testing on one machine: the embedded stack and the scripted model."""

from ._embedded import Embedded, embedded
from ._scripted import ScriptedModel, ScriptedReply, ScriptedRequest

__all__ = ["Embedded", "ScriptedModel", "ScriptedReply", "ScriptedRequest", "embedded"]
