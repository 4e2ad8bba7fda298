"""Groups a task's Graphs into the steps that a person follows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ditto_activities._internal import counted
from ditto_runtime import Stage

from ._lines import Part
from ._presenter import Presenter, StepName

_MARKS = {"started": ("…", "cyan"), "completed": ("✓", "green"), "failed": ("✗", "red")}


@dataclass
class Step:
    """`iteration` is that of its first Graph."""

    name: str
    iteration: int
    status: str = "completed"
    error: str | None = None
    repair: int = 0
    lookups: int = 0

    @property
    def label(self) -> list[Part]:
        repair = f" (repair {self.repair})" if self.repair else ""
        lookups = f"  {counted(self.lookups, 'lookup')}" if self.lookups else ""
        return [
            self.name,
            (repair, "yellow"),
            (lookups, "dim"),
            (f"  {self.error}" if self.error else "", "red"),
        ]

    @property
    def line(self) -> list[Part]:
        return [_MARKS[self.status], " ", *self.label]


def steps(stages: Sequence[Stage], presenters: Sequence[Presenter], *, running: bool) -> list[Step]:
    """Group the stages that a presenter names. Any other is a step of its own, under its key."""
    found: list[Step] = []
    repairs: Counter[str] = Counter()
    grouped = False
    for stage in stages:
        named = next(filter(None, (presenter.name_step(stage) for presenter in presenters)), None)
        grouped, last = named is not None, found[-1] if found else None
        named = named or StepName(stage.key)
        if named.name is None:
            if last and last.status != "failed":
                last.status, last.error = stage.status, stage.error
            continue
        if not (grouped and last and last.name == named.name and last.status != "failed"):
            found.append(Step(named.name, stage.iteration))
            if named.repairable and last and last.status == "failed":
                repairs[named.name] += 1
                found[-1].repair = repairs[named.name]
        step = found[-1]
        if named.is_lookup:
            step.lookups += 1
            step.status = "started" if stage.status == "started" else "completed"
        else:
            step.status, step.error = stage.status, stage.error
    if running and grouped and found and found[-1].status == "completed":
        found[-1].status = "started"  # More of its Graphs may follow.
    return found
