"""How the command line shows a job recovery."""

from typing import Any

from ditto_cli._presenter import Demo, Presenter, ResultView, StepName
from ditto_runtime import Stage

_STEPS = {"authorize": "Authorize", "report": "Report", "publish": "Deliver", "deliver": "Deliver"}


def _name_step(stage: Stage) -> StepName | None:
    if stage.graph.startswith(("ditto.job_recovery.", "ditto.stage.deliver")) and stage.key in _STEPS:
        return StepName(_STEPS[stage.key])
    return None


def _load_result_view() -> ResultView[Any]:
    from ditto_workflows.jobs import JobResult

    from ._result import show_result

    return ResultView(JobResult, show_result)


def _load_demos() -> list[Demo]:
    from ._demos import DEMOS

    return DEMOS


PRESENTER = Presenter(
    result_fields=("stop_reason", "report"),
    result_view=_load_result_view,
    name_step=_name_step,
    demos=_load_demos,
)
