"""The report's sentences. They come from templates, so that no unverified word of a model is published."""

import re

from ditto_activities._publishing._markup import inline, table
from ditto_workflows.jobs import JobReport, JobRequest

RENDERER = "b7499a7c5208ddc8"
_HAN = re.compile("[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af]")
_SUMMARIES = {
    "completed": (
        "Job {job} is complete, and its verified total is {detail} cents.",
        "任务 {job} 已完成，核验后的总额为 {detail} 分。",
    ),
    "needs_human": (
        "Job {job} is not complete ({detail}) and needs a person.",
        "任务 {job} 尚未完成（{detail}），需要人工处理。",
    ),
    "partial": (
        "Work on job {job} stopped early ({detail}), and nothing was verified.",
        "任务 {job} 的处理提前停止（{detail}），没有经过核验的结论。",
    ),
}


def summarize(request: JobRequest, status: str, detail: object) -> str:
    """Write in Chinese if the goal has Han characters."""
    english, chinese = _SUMMARIES[status]
    return (chinese if _HAN.search(request.goal) else english).format(job=request.job_id, detail=detail)


def render_markdown(report: JobReport) -> str:
    facts = [f"- Goal: {inline(report.goal)}", f"- Status: {report.status}"]
    if report.status == "partial":
        facts.append(f"- Stopped by: {report.stop_reason}")
    if report.total_cents is not None:
        facts.append(f"- Total: {report.total_cents} cents")
    facts.append(f"- Model calls: {report.usage.model_calls}; tool calls: {report.usage.action_calls}")
    blocks = [f"# Job recovery {inline(report.request_id)}", inline(report.summary), "\n".join(facts)]
    if report.scripted:
        blocks.append("The model was scripted. The tools, the evidence and the checks were real.")
    rows = [
        (turn.step, seen.tool, seen.status, seen.code or (seen.evidence_id or "")[:12])
        for turn in report.turns
        for seen in turn.observations
    ]
    if rows:
        blocks += ["## Actions", table(["Step", "Tool", "Outcome", "Evidence or error"], rows)]
    if report.verification_id:
        files = [("evidence", id) for id in report.evidence_ids] + [("verification", report.verification_id)]
        links = [f"- [{folder} {id[:12]}]({folder}/{id}.json)" for folder, id in files]
        blocks += ["## Cited evidence and receipt", "\n".join(links)]
    return "\n\n".join(blocks) + "\n"
