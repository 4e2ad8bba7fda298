"""Carries a task's used keys through Temporal's own `continue_as_new`, as `Loop.continue_as_new` does."""

from typing import NoReturn

from temporalio import worker, workflow

from ._run import FRESH, Run
from ._task import Task, fingerprint


class Renewal(worker.WorkflowOutboundInterceptor):
    def continue_as_new(self, input: worker.ContinueAsNewInput) -> NoReturn:
        run = Run.current()
        match input.args:
            case [Task() as task] if run is not None and task.workflow_id == run.task.workflow_id:
                # Another request under this ID is for the next claim to refuse.
                if fingerprint(input.workflow or workflow.info().workflow_type, task) == run.fingerprint:
                    given = task.resume or FRESH
                    budget = {"graphs": given.graphs, "spent": given.spent}
                    resume = run.resume(given.state).model_copy(update=budget)
                    input.args = [task.model_copy(update={"resume": resume})]
        self.next.continue_as_new(input)
