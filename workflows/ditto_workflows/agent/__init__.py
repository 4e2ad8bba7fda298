"""A general agent: a model that calls tools until it can answer."""

from ._agent import Agent, AgentLoop
from ._loop import CHECKPOINTS
from ._shapes import AgentRequest, AgentResult, Budget, Turn

__all__ = ["CHECKPOINTS", "Agent", "AgentLoop", "AgentRequest", "AgentResult", "Budget", "Turn"]
