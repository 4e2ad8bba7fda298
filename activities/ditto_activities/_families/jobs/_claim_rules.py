"""What evidence bears out. It reads nothing, so a worker and an offline check apply the same rules."""

import csv
import hashlib
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from ditto_runtime import ToolError, Value, digest
from ditto_workflows.jobs import JobReport
from ditto_workflows.jobs._internal import ClaimReceipt, JobClaim, Observation

CONCLUSION = {"status", "summary", "total_cents", "evidence_ids"}
"""The fields that a report takes from its receipt."""
RESULT_TOOLS = ("job_result", "job_result_browser")
_HEADER = ["job_id", "quantity", "unit_cents", "total_cents"]


class Evidence(Value):
    """`evidence/<id>.json`. Equal results have one ID, and keep the first time."""

    id: str
    tool: str
    arguments: dict[str, str]
    data: dict[str, Any]
    recorded_at: datetime

    def has_id(self, id: str) -> bool:
        return self.id == id == evidence_digest(self.tool, self.arguments, self.data)


def evidence_digest(tool: str, arguments: dict[str, str], data: dict[str, Any]) -> str:
    return digest({"tool": tool, "arguments": arguments, "data": data})


def evidence_ids(report: JobReport) -> list[str]:
    """List what the model saw, and last what it cited."""
    seen = [each.evidence_id or "" for each in _successes(report)]
    return list(dict.fromkeys([*(id for id in seen if id not in report.evidence_ids), *report.evidence_ids]))


def attachments(evidence: Iterable[Evidence]) -> dict[str, str]:
    """Give the SHA-256 of each file that a tool saved. Of two under one name, the later is delivered."""
    saved = [files for each in evidence if isinstance(files := each.data.get("files"), dict)]
    return {name: str(sha256) for files in saved for name, sha256 in files.items()}


def unsupported(claim: JobClaim | ClaimReceipt, cited: Sequence[Evidence], job_id: str) -> str | None:
    """Say why the cited evidence does not bear a claim out."""
    if claim.status == "needs_human":
        if claim.total_cents is not None:
            return "total_cents must be null for needs_human."
        has_state = any(each.tool in ("job_status", "job_logs") for each in cited)
        return None if has_state else "No evidence_id from job_status or job_logs is cited."
    results = [each for each in cited if each.tool in RESULT_TOOLS]
    for each in results:
        text = str(each.data.get("csv"))
        if attachments([each]).get("download.csv") not in (None, hashlib.sha256(text.encode()).hexdigest()):
            return "The downloaded file differs from the cited CSV."
        try:
            if claim.total_cents != total_cents(text, job_id):
                return "total_cents is not the total in the cited CSV."
        except ToolError as error:
            return error.message
    return None if results else "No evidence_id from the tool that fetches the job's result is cited."


def contradiction(
    report: JobReport, evidence: Mapping[str, Evidence], receipt: ClaimReceipt | None
) -> str | None:
    """Say where a report departs from its receipt or its evidence, which has every one of `evidence_ids`."""
    for seen in _successes(report):
        recorded = evidence[seen.evidence_id or ""]
        if (recorded.tool, recorded.data) != (seen.tool, seen.data):
            return f"What it says that {seen.tool} gave is not what the evidence {recorded.id[:12]} holds."
    if any(each.arguments.get("job_id", report.job_id) != report.job_id for each in evidence.values()):
        return "Its evidence is about another job."
    if receipt is None:
        concludes = report.status != "partial" or report.total_cents is not None or report.evidence_ids
        return "It has a conclusion without a receipt." if concludes else None
    if receipt.model_dump(include=CONCLUSION) != report.model_dump(include=CONCLUSION):
        return "Its status, summary, total or cited evidence is not the receipt's."
    if problem := unsupported(receipt, [evidence[id] for id in receipt.evidence_ids], report.job_id):
        return problem
    figures = re.findall(r"\d+", report.summary.replace(report.job_id, "", 1))
    if report.status == "completed" and figures != [str(report.total_cents)]:
        return "The figure in its summary is not total_cents."
    return None


def total_cents(text: str, job_id: str) -> int:
    """Read a result's total, or raise unless it is this job's and an exact product of positive integers."""
    try:
        rows = [row for row in csv.reader(io.StringIO(text.removeprefix("\ufeff"), newline="")) if row]
    except csv.Error:
        rows = []
    if len(rows) != 2 or rows[0] != _HEADER or len(rows[1]) != len(_HEADER):
        problem = f"is not the header {','.join(_HEADER)} and one row"
    elif rows[1][0] != job_id:
        problem = "is for another job"
    elif not all(re.fullmatch(r"[1-9][0-9]{0,17}", cell) for cell in rows[1][1:]):
        problem = "has a figure that is not a positive integer of up to 18 digits"
    elif int(rows[1][1]) * int(rows[1][2]) != int(rows[1][3]):
        problem = "has a total that is not the quantity times the unit price"
    else:
        return int(rows[1][3])
    raise ToolError(f"The result's CSV {problem}.", code="OPERATION_FAILED")


def _successes(report: JobReport) -> list[Observation]:
    return [each for turn in report.turns for each in turn.observations if each.status == "success"]
