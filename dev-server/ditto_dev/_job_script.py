"""A script that stands in for the model in job recovery. It decides from the observations that it is sent."""

import json
import re
from typing import Any

from ._scripted import Reply, ScriptedReply, ScriptedRequest


def recover_job(request: ScriptedRequest) -> Reply:
    [job_id] = re.findall(r"^Job: (\S+)$", request.text, re.MULTILINE)[:1]
    found, errors = _observations(request)

    def call(*tools: str) -> ScriptedReply:
        return ScriptedReply(calls=[(tool, {"job_id": job_id}) for tool in tools])

    def claim(status: str, total: int | None, *tools: str) -> dict[str, Any]:
        cited = [found[tool]["evidence_id"] for tool in tools if tool in found]
        return {
            "status": status,
            "summary": "A scripted answer.",
            "total_cents": total,
            "evidence_ids": cited,
        }

    if "job_status" not in found:
        return call("job_status")
    state = found.get("job_retry", found["job_status"])["data"]
    if state["state"] == "completed":
        [result] = [tool for tool in request.tools if tool.startswith("job_result")]
        if result not in found:
            return call(result)
        return claim("completed", found[result]["data"]["total_cents"], "job_retry", result)
    if "job_logs" not in found:
        return call("job_logs")
    code = found["job_logs"]["data"]["error_code"]
    if "runbook_search" not in found:
        return ScriptedReply(calls=[("runbook_search", {"code": code})])
    failures = errors.get("job_retry", [])
    # Asking again after an unknown outcome makes the engine reconcile it. A 503 gets one more try.
    worth_trying = not failures or (len(failures) < 2 and failures[0] in ("OUTCOME_UNKNOWN", "HTTP_503"))
    if code == "E_TRANSIENT" and "job_retry" in request.tools and "job_retry" not in found and worth_trying:
        return call("job_retry")
    return claim("needs_human", None, "job_logs", "runbook_search")


def _observations(request: ScriptedRequest) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """Give each tool's latest success, and the codes of its failures."""
    tools = {
        call["id"]: call["function"]["name"]
        for message in request.messages
        for call in message.get("tool_calls") or ()
    }
    found: dict[str, Any] = {}
    errors: dict[str, list[str]] = {}
    for message in request.messages:
        if message["role"] == "tool":
            tool, text = tools[message["tool_call_id"]], ScriptedRequest({"messages": [message]}).text
            if failure := re.match(r"(?:Error: )?Error \((\w+)\)", text):
                errors.setdefault(tool, []).append(failure[1])
            else:
                found[tool] = json.loads(text)
    return found, errors
