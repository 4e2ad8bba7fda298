"""Collects every history that makes up a task's run."""

from temporalio.client import Client, WorkflowHistory

from ._runs import previous_run


async def fetch_histories(client: Client, workflow_id: str, run_id: str | None) -> list[WorkflowHistory]:
    """Follow retries and continue-as-new backwards from a run, and every child downwards. Oldest run first."""
    runs: list[WorkflowHistory] = []
    while run_id != "":
        runs.insert(0, await client.get_workflow_handle(workflow_id, run_id=run_id).fetch_history())
        run_id = previous_run(runs[0].events[0].workflow_execution_started_event_attributes)
    for history in runs:  # Children are appended as they are found, so that theirs are found too.
        for event in history.events:
            if event.HasField("child_workflow_execution_started_event_attributes"):
                child = event.child_workflow_execution_started_event_attributes.workflow_execution
                runs.append(
                    await client.get_workflow_handle(child.workflow_id, run_id=child.run_id).fetch_history()
                )
    return runs
