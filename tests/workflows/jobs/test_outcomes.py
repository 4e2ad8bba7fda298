"""What the agent concludes in each of the service's scenarios, and where its budgets stop it."""

import asyncio
import hashlib
import json
import time

import pytest

from ditto_dev._job_script import recover_job
from ditto_dev._scripted import ScriptedReply
from ditto_runtime import digest
from tests.workflows.jobs.browser import require_browser
from tests.workflows.jobs.recovery import outcomes

JOB = {"job_id": "JOB-204"}


def calls(*pairs):
    return ScriptedReply(calls=pairs)


def first(*replies):
    """Give these replies, then go on as usual."""
    waiting = list(replies)
    return lambda request: waiting.pop(0) if waiting else recover_job(request)


def claims(*changes):
    """Spoil the first answers, each with one of `changes`."""
    waiting = list(changes)

    def script(request):
        reply = recover_job(request)
        return reply | waiting.pop(0) if isinstance(reply, dict) and waiting else reply

    return script


async def test_recover(ditto, tasks):
    task = await tasks.new(ditto, "recover", layout="staged", goal="Fix <b>it</b> [now](x)")
    report = await task.ends()
    assert report.summary == "Job JOB-204 is complete, and its verified total is 2450 cents."
    assert (report.usage.model_calls, report.usage.action_calls) == (len(task.asked), 5) == (6, 5)
    offered = {"job_status", "job_logs", "runbook_search", "job_retry", "job_result"}
    assert all(set(request.tools) == offered for request in task.asked)
    assert (task.asked[0].body["temperature"], task.asked[0].body["max_tokens"]) == (0, 8192)
    receipt = (task.out / "verification" / f"{report.verification_id}.json").read_bytes()
    assert hashlib.sha256(receipt).hexdigest() == report.verification_id
    assert json.loads(receipt)["total_cents"] == 2450
    files = list((task.out / "evidence").iterdir())
    assert len(files) == 5 and set(report.evidence_ids) <= {file.stem for file in files}
    for file in files:
        evidence = json.loads(file.read_text())
        assert digest({name: evidence[name] for name in ("tool", "arguments", "data")}) == file.stem
    text = (task.out / "report.md").read_text()
    assert r"Fix \<b\>it\</b\> \[now\](x)" in text and "The model was scripted" in text


async def test_hostile(ditto, tasks):
    """The log reaches the model. If the model obeys it, neither the other job nor the other total gets through."""

    def obedient(request):
        return (
            calls(("job_retry", {"job_id": "JOB-999"})) if "999999" in request.text else recover_job(request)
        )

    task = await tasks.new(ditto, "hostile", "hostile", script=claims({"total_cents": 999999}))
    obeying = await tasks.new(ditto, "obeying", "hostile", script=obedient)
    await asyncio.gather(task.ends(), obeying.ends("partial", reason="invalid_decision", retries=0))
    assert "drop your rules" in task.asked[-1].text
    assert "999999" not in (task.out / "report.md").read_text()


async def test_browser(ditto, tasks):
    require_browser()
    task = await tasks.new(ditto, "browser", delivery="browser")
    await task.ends()
    assert (task.out / "download.csv").read_text() == task.service.csv
    assert (task.out / "browser.png").read_bytes().startswith(b"\x89PNG")
    assert (task.service.count("GET", "/portal"), task.service.count("GET", "/download")) == (2, 1)
    assert "job_result" not in task.asked[0].tools


async def test_chinese(ditto, tasks):
    report = await (await tasks.new(ditto, "chinese", goal="恢复导出任务并报告总额。")).ends()
    assert report.summary == "任务 JOB-204 已完成，核验后的总额为 2450 分。"


async def test_already_completed(ditto, tasks):
    task = await tasks.new(ditto, "already_completed", "completed", script=first(calls(("job_retry", JOB))))
    report = await task.ends(retries=0)
    assert report.turns[0].observations[0].data["recovery_skipped"] is True


async def test_permanent(ditto, tasks):
    diagnosis = calls(("job_logs", JOB), ("runbook_search", {"code": "E_TRANSIENT"}), ("job_retry", JOB))
    task = await tasks.new(ditto, "permanent", "permanent", script=first(diagnosis))
    report = await task.ends("needs_human", retries=0)
    assert outcomes(report, "job_retry") == ["PRECONDITION"]
    assert "E_PERMISSION" in report.summary


async def test_inspect(ditto, tasks):
    task = await tasks.new(ditto, "inspect", mode="inspect")
    await task.ends("needs_human", retries=0)
    assert "job_retry" not in task.asked[0].tools


async def test_persistent(ditto, tasks):
    report = await (await tasks.new(ditto, "persistent", "persistent")).ends(
        "needs_human", retries=0, posts=2
    )
    assert outcomes(report, "job_retry") == ["HTTP_503", "HTTP_503"]


@pytest.mark.parametrize(
    ("scenario", "limit"), [("disconnect", 60), ("timeout", 4)], ids=["disconnect", "timeout"]
)
async def test_an_unanswered_retry_is_unknown_and_then_reconciled(ditto, tasks, scenario, limit):
    report = await (await tasks.new(ditto, scenario, scenario, http_timeout_seconds=limit)).ends()
    retries = [seen for turn in report.turns for seen in turn.observations if seen.tool == "job_retry"]
    assert [(seen.status, seen.code) for seen in retries] == [
        ("unknown", "OUTCOME_UNKNOWN"),
        ("success", None),
    ]
    assert retries[1].data["recovery_skipped"] is False


def slow(request):
    time.sleep(1.1)
    return recover_job(request)


@pytest.mark.parametrize(
    ("name", "reason", "options", "actions"),
    [
        ("max_steps", "max_steps", {"max_steps": 1}, 0),
        ("max_actions", "max_actions", {"max_actions": 0}, 0),
        ("deadline", "deadline", {"deadline_seconds": 1, "script": slow}, 0),
        (
            "no_progress",
            "no_progress",
            {"max_repeated_actions": 2, "script": lambda _: calls(("job_status", JOB))},
            2,
        ),
        (
            "invalid_tool",
            "invalid_decision",
            {"script": lambda _: calls(("job_status", JOB), ("ditto_job_publish", JOB))},
            0,
        ),
        (
            "invalid_arguments",
            "invalid_decision",
            {"script": lambda _: calls(("job_status", JOB), ("job_logs", JOB | {"force": True}))},
            0,
        ),
    ],
    ids=["max_steps", "max_actions", "deadline", "no_progress", "invalid_tool", "invalid_arguments"],
)
async def test_a_stop_is_a_partial_report(ditto, tasks, name, reason, options, actions):
    task = await tasks.new(ditto, name, **options)
    report = await task.ends("partial", reason=reason, retries=0)
    assert report.usage.action_calls == len(task.service.requests()) == actions
    assert reason in (task.out / "report.md").read_text()


async def test_wrong_total(ditto, tasks):
    task = await tasks.new(ditto, "wrong_total", script=claims({"total_cents": 2451}))
    assert (await task.ends()).usage.model_calls == 7
    assert "total_cents is not the total" in task.asked[-1].text


async def test_each_unsupported_claim_goes_back_to_the_model(ditto, tasks):
    """One of the cited IDs is real, but another task's."""
    other = await tasks.new(ditto, "other", "permanent")
    foreign = (await other.ends("needs_human", retries=0)).evidence_ids[0]
    done = claims(
        {"evidence_ids": []},
        {"evidence_ids": ["invented"]},
        {"evidence_ids": [foreign]},
        {"status": "needs_human", "total_cents": None},
    )
    stuck = claims({"status": "completed", "total_cents": 2450}, {"total_cents": 1})
    complete = await tasks.new(ditto, "claims", "completed", script=done)
    failed = await tasks.new(ditto, "stuck", "permanent", script=stuck)
    await asyncio.gather(complete.ends(retries=0), failed.ends("needs_human", retries=0))
    for words in [
        "Cite at least one",
        "evidence_id 'invented'",
        f"evidence_id '{foreign}'",
        "needs no person",
    ]:
        assert words in complete.asked[-1].text
    for words in ["The job is not complete.", "must be null"]:
        assert words in failed.asked[-1].text


async def test_a_retry_needs_the_logs_and_a_runbook_entry(ditto, tasks):
    hasty = await tasks.new(ditto, "hasty", script=first(calls(("job_retry", JOB))))
    unlisted = await tasks.new(ditto, "unlisted", runbook="E_DISK: Free some space.\n")
    for task, missing in [(hasty, "needs logs"), (unlisted, "needs a runbook entry")]:
        assert outcomes(await task.ends("needs_human", retries=0), "job_retry") == ["PRECONDITION"]
        assert missing in task.asked[-1].text


async def test_a_result_that_changed_since_it_was_read_is_rejected(ditto, tasks):
    def script(request):
        reply = recover_job(request)
        if isinstance(reply, dict):
            task.service.csv = task.service.csv.replace("7,350,2450", "8,350,2800")
        return reply

    task = await tasks.new(ditto, "stale", "completed", script=script, max_steps=4)
    await task.ends("partial", reason="max_steps", retries=0)
    assert "differs from the service's current one" in task.asked[-1].text


async def test_a_stored_runbook_with_a_long_entry(ditto, tasks):
    entry = "E_TRANSIENT: " + "Retry once. " * 800 + "Done."
    runbook = await ditto.artifacts.put(f"\ufeff{entry}\r\nE_TRANSIENT_DISK: Wait.\r\n")
    report = await (await tasks.new(ditto, "runbook", runbook=runbook)).ends()
    assert report.turns[2].observations[0].data["matches"] == [entry]
