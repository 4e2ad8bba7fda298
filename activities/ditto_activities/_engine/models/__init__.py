"""Model providers over httpx: OpenAI-compatible servers and Anthropic."""

from .._settings import ModelProfile
from ._models import Models
from ._shapes import ModelReply, ModelRequest

__all__ = ["ModelProfile", "ModelReply", "ModelRequest", "Models"]
