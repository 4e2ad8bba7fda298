"""Model providers over httpx: OpenAI-compatible servers and Anthropic."""

from .._settings import ModelProfile
from ._messages import ModelReply, ModelRequest
from ._models import Models

__all__ = ["ModelProfile", "ModelReply", "ModelRequest", "Models"]
