"""Conversations that turn a vague request into a checked one. The model interprets, and grants no authority."""

from ._application import Application
from ._client import Conversation
from ._shapes import Blocked, Case, Choice, Done, Heard, Reading, Setup, Spoken, State, View
from ._understanding import Need

__all__ = [
    "Application",
    "Blocked",
    "Case",
    "Choice",
    "Conversation",
    "Done",
    "Heard",
    "Need",
    "Reading",
    "Setup",
    "Spoken",
    "State",
    "View",
]
