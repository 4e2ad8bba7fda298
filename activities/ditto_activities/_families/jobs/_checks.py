"""Checks a job recovery's report against the evidence and the receipt beside it."""

from ditto_activities._publishing._findings import counted
from ditto_activities._publishing._folder import Folder
from ditto_activities._publishing._integrity import file_sha256
from ditto_activities._publishing._manifest import MANIFEST, MARKDOWN, REPORT, Manifest
from ditto_workflows.jobs import JobReport
from ditto_workflows.jobs._internal import ClaimReceipt

from ._claim_rules import Evidence, attachments, contradiction, evidence_ids
from ._wording import RENDERER, render_markdown


def check_job_recovery(found: Folder, manifest: Manifest | None) -> bool:
    """Return False, having checked nothing, if the report cannot be read."""
    if (report := found.load(REPORT, JobReport)) is None:
        return False
    found.check_hashes(manifest.files if manifest else ())
    files = {id: f"evidence/{id}.json" for id in evidence_ids(report)}
    evidence = {id: each for id, name in files.items() if (each := _evidence(found, name, id))}
    if evidence:
        found.checked.append(
            f"{counted(len(evidence), 'evidence ID')}, against the tool, arguments and data."
        )
    names = [REPORT, MARKDOWN, *files.values()]
    receipt = None
    if report.verification_id is not None:
        names.append(f"verification/{report.verification_id}.json")
        if _has_hash(found, names[-1], report.verification_id):
            receipt = found.load(names[-1], ClaimReceipt)

    found.expected.add(MARKDOWN)
    if found.can_render(manifest, RENDERER, f"That {MARKDOWN} says what {REPORT} does") and found.compare(
        {MARKDOWN: render_markdown(report).encode()}, REPORT
    ):
        found.checked.append(f"What {REPORT} gives when it is written out again: {MARKDOWN}.")
    if found.blames(REPORT) or len(evidence) < len(files) or (report.verification_id and receipt is None):
        found.give_up(
            "The report's conclusion and extra files: the report, its evidence or its receipt has changed."
        )
        return True
    for name, sha256 in attachments(evidence.values()).items():
        names.append(name)
        _has_hash(found, name, sha256)
    if manifest:
        found.check_manifest(MANIFEST, manifest, "job_recovery", report.request_id, names)
    if problem := contradiction(report, evidence, receipt):
        found.fault(REPORT, "unsupported", problem)
    else:
        found.checked.append("What the report says that each tool gave, against the evidence.")
        if receipt:
            found.checked.append("The status, summary and cited evidence, against the receipt.")
        if report.status == "completed":
            found.checked.append("total_cents, against the cited CSV.")
    found.unchecked.append(
        "That the service gave this evidence, and the job's state now: that needs the service."
    )
    return True


def _evidence(found: Folder, name: str, id: str) -> Evidence | None:
    evidence = found.load(name, Evidence)
    if evidence and not evidence.has_id(id):
        found.fault(name, "altered", "Its ID is not the SHA-256 of its tool, arguments and data.")
        return None
    return evidence


def _has_hash(found: Folder, name: str, sha256: str) -> bool:
    if not (path := found.locate(name)):
        return False
    if (actual := file_sha256(path)) != sha256:
        found.fault(name, "altered", f"Its SHA-256 is {actual}, not {sha256}.")
    return actual == sha256
