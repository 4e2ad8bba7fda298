"""A general agent: a model that calls tools until it can answer."""

from ._agent import Agent, AgentLoop
from ._loop import CHECKPOINTS
from ._request import AgentRequest, Budget
from ._result import AgentResult, Turn

__all__ = ["CHECKPOINTS", "Agent", "AgentLoop", "AgentRequest", "AgentResult", "Budget", "Turn"]
