"""The six modes on the invoice example."""

import functools

import pytest
import redis

from ditto_dev._demos import _invoice as invoice
from ditto_runtime import TaskStopped
from ditto_workflows.analysis import MODES
from tests.workflows.analysis.code.tasks import contents, request_for, run, sha256


def check(mode, report, out):
    result, delivered = report.outcome.result, contents(out)
    for file in report.delivery.files:
        assert (sha256(delivered[file.file]), len(delivered[file.file])) == (file.sha256, file.bytes)
    assert ("change.patch" in delivered) == (report.plan.tool == "code_patch")
    if mode == "code_search":
        assert result["matches"] == [{"path": "invoice.py", "line": 10, "text": "def invoice_total(items):"}]
        return
    assert report.outcome.evidence["isolation"]["engine"] == "docker"
    if MODES[mode].reviews:
        assert (result["tests"]["exit_code"], result["tests"]["summary"]["failed"]) == (1, 2)
        assert result["specification"] == invoice.README
        assert [(issue.line, issue.quote) for issue in report.interpretation.issues] == [(14, invoice.FAULT)]
        assert b"2 failed, 5 passed" in delivered["tests.log"]
        return
    after = result["after"]
    assert (after["exit_code"], after["summary"]["tests"], after["summary"]["passed"]) == (0, 7, 7)
    assert result["before"]["summary"]["failed"] == (7 if mode == "code_generation" else 2)
    assert result["protected_test_sha256"] == {"test_invoice.py": sha256(invoice.TESTS)}
    hashes = {"before_sha256": sha256(invoice.module(mode)), "after_sha256": sha256(invoice.SOLUTION)}
    assert result["changed_files"] == [{"path": "invoice.py", **hashes}]
    assert delivered["changed/invoice.py"].decode() == invoice.SOLUTION
    assert b"7 passed" in delivered["tests-after.log"] and b"failed" in delivered["tests-before.log"]


@pytest.mark.parametrize("scenario", ["complete", "cache_expiry"])
@pytest.mark.parametrize("mode", list(invoice.INSTRUCTIONS))
async def test_mode(serve, model, stack, tenant, tmp_path, mode, scenario):
    model.script = functools.partial(invoice.reply, mode)
    paths = invoice.write_example(mode, tmp_path / "in")
    given, asked = contents(tmp_path / "in"), {"instruction": invoice.INSTRUCTIONS[mode]}
    if scenario == "cache_expiry":
        async with serve() as ditto:
            with pytest.raises(TaskStopped):
                request = await request_for(ditto, *paths, **asked)
                await ditto.run(MODES[mode].run, request, id="t", layout="inline", stop_after="outcome")
        with redis.Redis.from_url(stack.redis_url) as cache:
            expired = [cache.delete(key) for key in cache.scan_iter(f"*{tenant}*")]
        assert expired or MODES[mode].reviews  # A review has no plan to ask for, so no Context yet.
    async with serve() as ditto:
        layout = "staged" if scenario == "complete" else "inline"
        report = await run(ditto, mode, *paths, id="t", out=tmp_path / "out", layout=layout, **asked)
        assert await run(ditto, mode, *paths, id="t", **asked) == report
    check(mode, report, tmp_path / "out")
    assert len(model.requests) == (1 if MODES[mode].reviews else 2)
    assert contents(tmp_path / "in") == given


@pytest.mark.parametrize(
    ("plan", "code", "repairs"),
    [
        pytest.param(
            invoice.patch("invoice.py", invoice.FAULTY, "def invoice_total(items):\n    return 0\n"),
            "TESTS_FAILED",
            0,
            id="code_test_failure",
        ),
        pytest.param(
            invoice.patch("test_invoice.py", invoice.TESTS, "def test_nothing(): pass\n"),
            "PROTECTED_FILE",
            2,
            id="protected_test_target",
        ),
    ],
)
async def test_a_bad_plan_fails_and_a_rerun_asks_again(serve, model, tmp_path, plan, code, repairs):
    mode = "code_modification"
    paths = invoice.write_example(mode, tmp_path / "in")
    model.script = [plan]
    async with serve() as ditto:
        assert (await run(ditto, mode, *paths, id="t", max_repairs=repairs)).code == code
        model.script = functools.partial(invoice.reply, mode)
        report = await run(ditto, mode, *paths, id="t", out=tmp_path / "out")
    check(mode, report, tmp_path / "out")
    assert len(model.requests) == 3
