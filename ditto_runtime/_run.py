"""One workflow run of a task: the state that all of its Loops share."""

import asyncio
from collections.abc import Mapping
from typing import Any, NoReturn, Self

from pydantic import JsonValue
from temporalio import workflow

from ._approvals import Approvals
from ._errors import DittoError
from ._graph_children import GraphChildren
from ._kept_request import kept_request
from ._nodes import ClaimRequest
from ._pacing import Pacer
from ._progress import PROGRESS, Progress, Stage
from ._revisions import REVISION, WorkerTooOld, require_revision
from ._search_attributes import SearchAttributes
from ._task import Resume, Spent, Stopped, Task, fingerprint, unsorted_fingerprints, workflow_id

FIRST_RUN = "ditto_first_run"
"""The memo by which a client says that Temporal had no earlier run under the workflow ID."""
FRESH = Resume(claim=None, graphs=0, spent=Spent(), state=None)


class Halt(BaseException):
    """Unwinds a plan. Like cancellation it is no `Exception`, and swallowing it changes nothing."""


class Run:
    """What every Loop in one workflow run shares."""

    def __init__(self, task: Task[Any], max_graphs: int) -> None:
        resume = task.resume or FRESH
        self.task = task
        self.wanted_max_graphs = max_graphs
        # Until the claim says, a budget that has been lowered since must not end a replay.
        self.max_graphs = max(max_graphs, (resume.claim and resume.claim.max_graphs) or 0)
        self.claim, self.graphs, self.spent = resume.claim, resume.graphs, resume.spent
        self.generation, self.used_keys = resume.generation, dict.fromkeys(resume.used_keys, "")
        self.is_claimed = resume.claim is not None and resume.generation == 0
        self.fingerprint = fingerprint(workflow.info().workflow_type, task)
        self.pacer = Pacer()
        self.claiming = asyncio.Lock()
        self.ending: Stopped | DittoError | None = None
        self.keys: set[str] = set()
        self.running: set[str] = set()
        self.stages: dict[int, Stage] = {}
        self.approvals = Approvals(task, is_unwanted=resume.unwanted, is_withdrawn=resume.withdrawn)
        self.attributes = SearchAttributes(self.approvals.pending, is_continued=task.resume is not None)
        self.children = GraphChildren(self.approvals, self.pacer, self.account)
        workflow.set_query_handler(PROGRESS, self.progress)
        require_revision(self.revision)

    @property
    def revision(self) -> int:
        return self.claim.revision if self.claim else 1

    @property
    def store(self) -> str:
        """The ID of the stores that the task must stay with, if that is known yet."""
        known = self.claim or self.task.parent
        return known.store if known else ""

    @staticmethod
    def current() -> "Run | None":
        # The event loop is the one object that a workflow's constructor, run method and handlers all see.
        run: Run | None = getattr(asyncio.get_running_loop(), "ditto_run", None)
        return run

    def attach(self) -> Self:
        setattr(asyncio.get_running_loop(), "ditto_run", self)  # noqa: B010
        return self

    def check(self) -> None:
        """Unwind the plan if the task has ended."""
        if workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        if self.ending is not None:
            raise Halt

    def account(self, spent: Spent, outcomes: Mapping[str, str]) -> None:
        """Count what a Graph has spent, and hear how its effects went."""
        self.spent += spent
        self.attributes.hear(outcomes)

    def is_busy(self, prefix: str) -> bool:
        """Whether a stage or a child task is running under a key prefix."""
        return any(key.startswith(prefix) for key in (*self.running, *self.approvals.child_keys))

    def has_failed(self, error: BaseException) -> bool:
        """Whether a plan that unwinds with `error` has failed or been cancelled, and has not only paused."""
        # A newer worker may yet take the task, and an evicted workflow goes on elsewhere.
        if isinstance(self.ending, Stopped) or isinstance(error, WorkerTooOld | GeneratorExit):
            return False
        # If the claim was refused, the effects under this ID are another request's.
        if self.ending is not None:
            return self.is_claimed
        return isinstance(error, Exception | asyncio.CancelledError)

    def end(self, ending: Stopped | DittoError) -> NoReturn:
        self.ending = self.ending or ending
        raise Halt

    def claim_request(self) -> ClaimRequest:
        info, ours = workflow.info(), workflow_id(self.task.tenant, "")
        above = info.parent.workflow_id if info.parent else ""
        return ClaimRequest(
            started_by=above.removeprefix(ours) if above.startswith(ours) else None,
            workflow=info.workflow_type,
            fingerprint=self.fingerprint,
            unsorted=unsorted_fingerprints(info.workflow_type, self.task),
            revision=REVISION,
            max_graphs=self.wanted_max_graphs,
            first_run=FIRST_RUN in info.raw_memo and info.run_id == info.first_execution_run_id,
            used_keys=tuple(self.used_keys),
            origin=self.task.origin,
            task=kept_request(self.task),
        )

    def resume(self, state: JsonValue) -> Resume:
        """Give what the next run needs. Until a claim has stored the used keys, they go on from run to run."""
        return Resume(
            claim=self.claim and self.claim.model_copy(update={"max_graphs": self.max_graphs}),
            graphs=self.graphs,
            spent=self.spent,
            state=state,
            generation=self.generation + 1 if self.is_claimed else self.generation,
            used_keys=tuple(self.used_keys),
            unwanted=self.approvals.is_unwanted,
            withdrawn=self.approvals.is_withdrawn(""),
        )

    def progress(self) -> Progress:
        waiting = self.approvals.pending.values()
        return Progress(
            task_id=self.task.id,
            stages=tuple(self.stages.values()),
            graphs=self.graphs,
            max_graphs=self.max_graphs,
            spent=self.spent,
            approvals=tuple(each for each in waiting if not each.receipt),
            held=tuple(dict.fromkeys(each.receipt for each in waiting if each.receipt)),
            rejected_signals=tuple(self.approvals.rejected),
        )
