"""The workflows and tools that every worker has."""


def bundled() -> list[object]:
    # Imported here, so that a client does not load every family.
    from . import _agent, _analysis, _conversation, _jobs

    return [*_analysis.COMPONENTS, *_agent.COMPONENTS, *_jobs.COMPONENTS, *_conversation.COMPONENTS]
