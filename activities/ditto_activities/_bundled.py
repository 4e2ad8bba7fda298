"""The workflows and tools that every worker has."""

from . import _agent, _analysis, _conversation, _jobs


def bundled() -> list[object]:
    return [*_analysis.COMPONENTS, *_agent.COMPONENTS, *_jobs.COMPONENTS, *_conversation.COMPONENTS]
