"""The workflow: authorize, let the agent work, save the report, publish and deliver."""

from temporalio import workflow

from ditto_runtime import Builder, Loop, Ref, Task, graph

from .._stages import deliver, delivery
from ..agent import CHECKPOINTS, Agent, Budget
from ._contracts import AUTHORIZE, PUBLISH, REPORT, VERIFY, Findings, JobClaim, Verified
from ._prompt import SYSTEM, briefing
from ._report import Counts, JobResult
from ._request import JobRequest, offered_tools


@graph("ditto.job_recovery.authorize")
def authorize(g: Builder[JobRequest]) -> Ref[str]:
    return g.tool("authorize", AUTHORIZE, g.input)


@graph("ditto.job_recovery.report")
def report(g: Builder[Findings]) -> Ref[str]:
    return g.tool("save", REPORT, g.input)


@graph("ditto.job_recovery.publish")
def publish(g: Builder[JobRequest]) -> Ref[JobResult]:
    return g.tool("publish", PUBLISH, g.input)


@workflow.defn(name="ditto.job_recovery")
class JobRecovery:
    """Every worker has this workflow. `stop_after` may be `decision`, `observation` or `report`."""

    @workflow.run
    async def run(self, task: Task[JobRequest]) -> JobResult:
        loop, request = Loop(task, max_graphs=512, checkpoints=(*CHECKPOINTS, "report")), task.input
        await loop.run(authorize, request, key="authorize")
        result = await _agent(request).solve(loop, briefing(request))
        findings = Findings(
            verified=None if result.status == "partial" else Verified.model_validate(result.verification),
            stop_reason=result.stop_reason,
            turns=result.turns,
            usage=Counts(
                model_calls=result.model_calls, action_calls=result.action_calls, started_at=result.started_at
            ),
            scripted=result.scripted,
        )
        await loop.run(report, findings, key="report")
        published = await loop.run(publish, request, key="publish")
        await loop.run(deliver, delivery("report", published.summary, published.files), key="deliver")
        return published


def _agent(request: JobRequest) -> Agent[JobClaim]:
    tools = offered_tools(request)
    return Agent(
        "job_recovery",
        tools=tools,
        instructions=SYSTEM,
        answer=JobClaim,
        verifier=VERIFY,
        strict=True,
        max_concurrency=1,
        pinned={tool: {"job_id": request.job_id} for tool in tools if tool.startswith("job_")},
        budget=Budget(
            max_steps=request.max_steps,
            max_actions=request.max_actions,
            max_repeated_actions=request.max_repeated_actions,
            deadline_seconds=request.deadline_seconds,
        ),
    )
