"""The agent Loop and the tools behind it."""

from .._family import Family


def _load_workflows() -> list[object]:
    from ditto_workflows.agent import AgentLoop
    from ditto_workflows.agent._internal import SessionLoop, graphs, report, stages

    return [AgentLoop, SessionLoop, graphs, report, stages]


def _load_tools() -> list[object]:
    from . import _memory_search, _record, _report, _sessions

    return [_record, _report, _sessions, _memory_search]


FAMILY = Family(workflow_prefix="ditto.agent", workflows=_load_workflows, tools=_load_tools)
