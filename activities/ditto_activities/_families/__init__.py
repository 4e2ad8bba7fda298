"""The workflows and tools that every worker has."""


def bundled() -> list[object]:
    # Imported here, so that a client does not load every family.
    from ditto_workflows.agent import AgentLoop
    from ditto_workflows.agent import _graphs as agent_graphs
    from ditto_workflows.analysis import MODES
    from ditto_workflows.jobs import JobRecovery
    from ditto_workflows.release import _application as release

    from .agent import _memory_search, _record
    from .analysis import _publish, _sources, _stages
    from .analysis.code import _baseline, _patching, _project, _searching
    from .analysis.data import _material, _tools
    from .conversation import _earlier, _journal
    from .jobs import _publish as job_publish
    from .jobs import _tools as job_tools
    from .jobs import _verify as job_verify
    from .release import _release

    return [
        *(*MODES.values(), _sources, _stages, _publish),
        *(_material, _tools, _project, _searching, _baseline, _patching),
        *(AgentLoop, agent_graphs, _record, _memory_search),
        *(JobRecovery, job_tools, job_verify, job_publish),
        *(release, _earlier, _journal, _release),
    ]
