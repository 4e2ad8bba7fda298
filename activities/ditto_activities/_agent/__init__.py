"""The tools behind the agent Loop."""

from ditto_workflows.agent import AgentLoop, _graphs

from . import _memory_search, _record

COMPONENTS: list[object] = [AgentLoop, _graphs, _record, _memory_search]
