"""A job recovery's folder, checked offline."""

import hashlib
import json
import shutil

import pytest

from ditto_activities import Settings, verify_report
from ditto_activities._families.jobs._claim_rules import evidence_digest
from ditto_activities._families.jobs._wording import render_markdown
from ditto_activities._publishing._manifest import pretty
from ditto_dev import ScriptedModel, embedded
from ditto_workflows.jobs import JobReport
from tests.activities.publishing.folders import assert_each_file_is_named, mend_manifest, mismatches, replace
from tests.workflows.jobs.recovery import Recoveries

CONCLUSION = ("status", "summary", "total_cents", "evidence_ids")


@pytest.fixture(scope="module")
async def delivered(stack, tmp_path_factory):
    with ScriptedModel() as model, Recoveries(model, tmp_path_factory.mktemp("job")) as tasks:
        settings = Settings.load(home=stack.home, **model.settings)
        async with embedded(settings=settings, tenant="verify-job", task_queue="verify-job") as ditto:
            task = await tasks.new(ditto, "job")
            await task.deliver()
            return task.out


@pytest.fixture
def out(delivered, tmp_path):
    return shutil.copytree(delivered, tmp_path / "out")


def read(out):
    return json.loads((out / "report.json").read_bytes())


def forge(out, *, with_receipt=False, **changes):
    """Change report.json, and make its page, the manifest and, if asked, the receipt agree with it."""
    report = read(out) | changes
    if with_receipt:
        old = out / "verification" / f"{report['verification_id']}.json"
        receipt = pretty(json.loads(old.read_bytes()) | {name: report[name] for name in CONCLUSION})
        report["verification_id"] = hashlib.sha256(receipt).hexdigest()
        old.unlink()
        old.with_stem(report["verification_id"]).write_bytes(receipt)
    (out / "report.json").write_bytes(pretty(report))
    (out / "report.md").write_text(render_markdown(JobReport.model_validate(report)))
    paths = [path for path in out.rglob("*.*") if path.name != "report.manifest.json"]
    mend_manifest(out, files=[{"file": path.relative_to(out).as_posix()} for path in paths])


def why(out):
    [mismatch] = verify_report(out).mismatches
    assert (mismatch.name, mismatch.problem) == ("report.json", "unsupported")
    return mismatch.detail


def test_an_untouched_report_passes_and_says_what_needs_the_service(out):
    found = verify_report(out)
    assert found.ok and found.checked[-1] == "total_cents, against the cited CSV."
    [unchecked] = found.unchecked
    assert "needs the service" in unchecked
    assert "The sources that were given" in verify_report(out, [out / "report.md"]).unchecked[-1]
    forge(out, with_receipt=True)  # The forger's tools, changing nothing.
    assert mismatches(out) == set()


def test_each_file_is_named_when_it_is_altered_missing_or_extra(out):
    assert_each_file_is_named(out, 9)
    (out / "evidence" / "more.json").touch()
    assert mismatches(out) == {("evidence/more.json", "extra")}
    forge(out)
    assert mismatches(out) == {("report.manifest.json", "altered")}


@pytest.mark.parametrize("name", ["report.md", "evidence/{cited}.json", "verification/{receipt}.json"])
def test_an_edit_with_a_mended_manifest_is_found(out, name):
    name = name.format(cited=read(out)["evidence_ids"][-1], receipt=read(out)["verification_id"])
    replace(out / name, b"2450", b"2451")
    mend_manifest(out)
    assert mismatches(out) == {(name, "altered")}


def test_a_forged_total_is_found_by_the_receipt_and_then_by_the_csv(out):
    forge(out, total_cents=9999)
    assert "not the receipt's" in why(out)
    forge(out, with_receipt=True)
    assert "not the total in the cited CSV" in why(out)
    forge(out, with_receipt=True, total_cents=2450, summary=read(out)["summary"].replace("2450", "9999"))
    assert "figure in its summary" in why(out)


def test_a_forged_csv_under_its_own_id_must_still_multiply_out(out):
    old = out / "evidence" / f"{read(out)['evidence_ids'][-1]}.json"
    evidence = json.loads(old.read_text().replace(",2450", ",9999"))
    evidence["id"] = evidence_digest(evidence["tool"], evidence["arguments"], evidence["data"])
    old.unlink()
    old.with_stem(evidence["id"]).write_bytes(pretty(evidence))
    replace(out / "report.json", old.stem.encode(), evidence["id"].encode())
    forge(out, with_receipt=True, total_cents=9999)
    assert "job_result gave is not what the evidence" in why(out)
    replace(out / "report.json", b",2450", b",9999")
    forge(out)
    assert "not the quantity times the unit price" in why(out)


def test_a_report_cannot_be_given_to_another_job(out):
    shutil.rmtree(out / "verification")
    forge(out, verification_id=None, status="partial", total_cents=None, evidence_ids=[], job_id="other")
    assert "about another job" in why(out)


def test_a_conclusion_needs_its_receipt_and_its_evidence(out):
    forge(out, with_receipt=True, evidence_ids=[read(out)["turns"][0]["observations"][0]["evidence_id"]])
    assert "No evidence_id from the tool that fetches" in why(out)
    shutil.rmtree(out / "verification")
    forge(out, verification_id=None)
    assert "without a receipt" in why(out)
