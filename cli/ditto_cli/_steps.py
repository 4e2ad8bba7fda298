"""Groups a task's Graphs into the steps that a person follows."""

from collections.abc import Sequence
from dataclasses import dataclass

from ditto_runtime import Stage

from ._lines import Part

_MARKS = {"started": ("…", "cyan"), "completed": ("✓", "green"), "failed": ("✗", "red")}
# The families share Graphs, so these go by a stage's key, without its numbers. None is bookkeeping.
_BY_KEY = {
    "restore": "Restore",
    "material": "Material",
    "context-plan": "Context",
    **dict.fromkeys(("plan", "read-plan", "lookup"), "Plan"),
    **dict.fromkeys(("execute", "execute-given", "check", "check-given"), "Execute"),
    **dict.fromkeys(("evidence", "context-explain", "explain", "verify"), "Explain"),
    **dict.fromkeys(("save-outcome", "amend-plan", "amend-explain", "forget-plan", "forget-explain")),
    "authorize": "Authorize",
    "report": "Report",
    **dict.fromkeys(("publish", "deliver"), "Deliver"),
}
_KEYED = ("ditto.stage", "ditto.analysis", "ditto.job_recovery")
_AGENT = {"discover": "Prepare", "open": "Prepare", "decide": "Step", "verify": "Verify", "close": "Finish"}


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
        lookups = f"  {self.lookups} lookup{'s' * (self.lookups != 1)}" if self.lookups else ""
        return [
            self.name,
            (repair, "yellow"),
            (lookups, "dim"),
            (f"  {self.error}" if self.error else "", "red"),
        ]

    @property
    def line(self) -> list[Part]:
        return [_MARKS[self.status], " ", *self.label]


def steps(stages: Sequence[Stage], *, running: bool) -> list[Step]:
    """Name the bundled workflows' steps. Each Graph of a user's own is a step, under its key."""
    found: list[Step] = []
    repairs = {"Plan": 0, "Explain": 0}
    grouped = False
    for stage in stages:
        family, _, graph = stage.graph.rpartition(".")
        word, last = stage.key.rstrip("-0123456789"), found[-1] if found else None
        if family == "ditto.agent":
            grouped, name = True, _AGENT.get(graph)
        else:
            grouped = family in _KEYED and word in _BY_KEY
            name = _BY_KEY[word] if grouped else stage.key
        if name is None:  # Bookkeeping belongs to the step before it.
            if last and last.status != "failed":
                last.status, last.error = stage.status, stage.error
            continue
        if name == "Step" and grouped:
            number = stage.key.partition("decision-")[2].partition("-")[0]
            name = f"Step {number}".strip()
        if not (grouped and last and last.name == name and last.status != "failed"):
            found.append(Step(name, stage.iteration))
            if grouped and last and last.status == "failed" and name in repairs:
                repairs[name] += 1
                found[-1].repair = repairs[name]
        step = found[-1]
        if grouped and word == "lookup":  # A refused lookup is no failure of the plan.
            step.lookups += 1
            step.status = "started" if stage.status == "started" else "completed"
        else:
            step.status, step.error = stage.status, stage.error
    if running and grouped and found and found[-1].status == "completed":
        found[-1].status = "started"  # More of its Graphs may follow.
    return found
