"""The `job-recovery` demo."""

from rich.text import Text

from ditto_activities import export_files, set_job_policy
from ditto_dev._demos._jobs import SCENARIOS, failed_job
from ditto_dev._job_script import recover_job
from ditto_workflows.jobs import JobPolicy, JobRecovery, JobReport

from .._analysis import default_folder
from .._options import Payload
from .._output import Output, plain
from .._session import task_session
from . import Demo, DemoCall


async def _run(call: DemoCall) -> Payload:
    out, id, tenant, scenario = call.out, call.flags.id, call.flags.tenant, call.scenario or SCENARIOS[0]
    async with task_session(out, call.flags, script=recover_job) as session:
        with failed_job(session.settings.home / "job-service" / tenant / id, scenario, id) as (
            service,
            request,
        ):
            out.note(f"{request.job_id} at {request.origin} ({scenario}): {request.goal}", "")
            policy = JobPolicy(principals=(request.principal,), origins=(request.origin,))
            await set_job_policy(session.stores, policy, tenant=tenant, task_id=id)
            result = await session.run(JobRecovery.run, request)
        report = await result.report.load(session.artifacts)
        folder = call.folder or default_folder(session.settings, tenant, id)
        await export_files(result.files, session.artifacts, folder)
    posts, retries = service.count("POST", "/retry"), service.state()["retries"]
    _show(out, report)
    out.say(f"The service's own count: POST /retry received {posts}, retries applied {retries}.")
    out.say()
    out.say(Text.assemble(("Report  ", "bold"), plain(folder / "report.md")))
    beside = dict.fromkeys("".join(name.partition("/")[:2]) for name in result.files if name != "report.md")
    out.say(f"        beside {', '.join(beside)}", "dim")
    return {
        "task_id": id,
        **report.model_dump(mode="json", exclude={"format", "request_id"}),
        "service": {"scenario": scenario, "posts": posts, "retries": retries},
        "files": [
            {"file": name, "sha256": sha256, "path": str(folder.absolute() / name)}
            for name, sha256 in result.files.items()
        ],
    }


def _show(out: Output, report: JobReport) -> None:
    rows = [
        (turn.step, seen.tool, seen.status, seen.code or (seen.evidence_id or "")[:12])
        for turn in report.turns
        for seen in turn.observations
    ]
    out.say()
    if rows:
        out.table(["Step", "Tool", "Outcome", "Evidence or error"], rows)
        out.say()
    out.say(report.summary, "bold")


DEMOS = [
    Demo(
        "job-recovery",
        "An agent recovers a failed job over HTTP, and its claim is verified.",
        _run,
        SCENARIOS,
    )
]
