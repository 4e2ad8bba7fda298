"""The `job-recovery` demo."""

from ditto_activities import set_job_policy
from ditto_cli._options import Payload
from ditto_cli._presenter import Demo, DemoCall
from ditto_cli._session import task_session
from ditto_dev._internal import JOB_SCENARIOS, failed_job, recover_job
from ditto_workflows.jobs import JobPolicy, JobRecovery

from ._result import show_result


async def _run(call: DemoCall) -> Payload:
    out, id, tenant, scenario = call.out, call.flags.id, call.flags.tenant, call.scenario or JOB_SCENARIOS[0]
    async with task_session(out, call.flags, script=recover_job, presenters=call.presenters) as session:
        folder = session.settings.home / "job-service" / tenant / id
        with failed_job(folder, scenario, id) as (service, request):
            out.note(f"{request.job_id} at {request.origin} ({scenario}): {request.goal}", "")
            policy = JobPolicy(principals=(request.principal,), origins=(request.origin,))
            await set_job_policy(session.stores, policy, tenant=tenant, task_id=id)
            result = await session.run(JobRecovery.run, request)
        posts, retries = service.count("POST", "/retry"), service.state()["retries"]
        count = f"The service's own count: POST /retry received {posts}, retries applied {retries}."
        payload = await show_result(session.result_context(call.folder), result, count)
    return {**payload, "service": {"scenario": scenario, "posts": posts, "retries": retries}}


DEMOS = [
    Demo(
        "job-recovery",
        "An agent recovers a failed job over HTTP, and its claim is verified.",
        _run,
        JOB_SCENARIOS,
    )
]
