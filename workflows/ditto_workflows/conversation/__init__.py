"""Conversations that turn a vague request into a checked one. The model interprets, and grants no authority."""

from ._application import Application
from ._client import Conversation
from ._readings import Heard, Reading
from ._request import Blocked, CheckedRequest, Choice, Done, Earlier, Effect, Setup
from ._state import State, View
from ._understanding import Need

__all__ = [
    "Application",
    "Blocked",
    "CheckedRequest",
    "Choice",
    "Conversation",
    "Done",
    "Earlier",
    "Effect",
    "Heard",
    "Need",
    "Reading",
    "Setup",
    "State",
    "View",
]
