"""The acceptance scenarios of the data modes, on the sales example with its own rules as checks."""

import asyncio
import hashlib
import json
import random

import pytest

from ditto_activities import store_source
from ditto_dev._demos import _data, _query, _sales, _sales_rules
from ditto_runtime import DittoError, TaskStopped
from ditto_workflows.analysis import MODES, Request
from tests.workflows.analysis.data.tables import refusal
from tests.workflows.analysis.test_scenarios import expire_context

PRICE = random.Random(5).randint(101, 900)
DEMOS = {demo.name: demo for demo in _data.DEMOS}
FILES = {
    "cleaning": {"program.py", "cleaned.csv", "rejected.csv"},
    "exploration": {"profile.csv"},
    "calculation": {"program.py", "query.sql"},
    "visualization": {"chart.png", "chart.svg", "chart-data.json"},
    "interpretation": {"metric-4.sql", "metric-4.csv"},
}
ANSWERS = {
    "cleaning": "Of 12 rows, 6 are kept and 6 rejected.",
    "exploration": "The table has 6 orders and 0 missing cells.",
    "calculation": f"4 paid orders brought {2 * PRICE + 1350} cents.",
    "visualization": f"The tallest bar is paid orders in East, at {2 * PRICE / 100} USD.",
    "interpretation": f"4 paid orders brought {2 * PRICE + 1350} cents.",
}


@pytest.fixture
def sources(tmp_path):
    return [_sales.write_csv(tmp_path, PRICE), _sales.write_database(tmp_path, PRICE)]


@pytest.fixture
def start(ditto, model, sources):
    async def start(mode, id="sales", layout="inline", stop_after=None, **fields):
        paths = {"cleaning": sources[:1], "exploration": sources[1:]}.get(mode, sources)
        stored = [await store_source(path, ditto.artifacts) for path in paths]
        request = Request(sources=stored, **DEMOS[mode].request, **fields)
        return await ditto.run(MODES[mode].run, request, id=id, layout=layout, stop_after=stop_after)

    return start


async def completes(ditto, start, mode, **options):
    result = await start(mode, **options)
    assert result.summary == ANSWERS[mode]
    assert {file.file for file in result.files} >= {"result.json", "report.json", "report.md", *FILES[mode]}
    for file in result.files:
        content = await ditto.artifacts.get(file.sha256)
        assert (hashlib.sha256(content).hexdigest(), len(content)) == (file.sha256, file.bytes)
        if file.file == "result.json":
            assert json.loads(content) == (await result.report.load(ditto.artifacts)).outcome.result
    return result


@pytest.mark.parametrize("mode", DEMOS)
async def test_complete_and_cache_expiry(ditto, start, model, stack, mode):
    model.script = DEMOS[mode].script
    plans = int(mode != "exploration")
    whole = await completes(ditto, start, mode, layout="staged")
    assert await start(mode) == whole
    assert len(model.requests) == plans + 1

    with pytest.raises(TaskStopped):
        await start(mode, id="paused", stop_after="outcome")
    assert len(model.requests) == 2 * plans + 1
    assert expire_context(stack, ditto.tenant)
    resumed = await completes(ditto, start, mode, id="paused")
    assert len(model.requests) == 2 * plans + 2
    own = [{f.file: f.sha256 for f in r.files if not f.file.startswith("report")} for r in (whole, resumed)]
    assert own[0] == own[1]


async def test_code_timeout(ditto, start, model):
    model.script = [
        {"tool": "data_calculate", "arguments": {"code": "while True: pass", "sql": _data._FIGURES}}
    ]
    strict = {"max_repairs": 0, "options": {"program_seconds": 5}}
    with pytest.raises(DittoError, match="stopped after 5 s") as failure:
        await start("calculation", **strict)
    assert failure.value.code == "PROGRAM_FAILED"
    model.script = DEMOS["calculation"].script
    await completes(ditto, start, "calculation", **strict)


async def test_artifact_tampered(ditto, start, model, stack):
    model.script = DEMOS["visualization"].script
    result = await completes(ditto, start, "visualization")
    (png,) = (file for file in result.files if file.file == "chart.png")
    (path,) = (p for p in stack.home.rglob(f"*{png.sha256[-40:]}") if ditto.tenant in p.parts)
    original = path.read_bytes()
    assert original.startswith(b"\x89PNG")
    path.chmod(0o600)
    path.write_bytes(original[:-1] + b"!")
    assert (await refusal(start("visualization"))).startswith("EVIDENCE_ALTERED: The task's chart.png")
    path.write_bytes(original)
    assert await start("visualization") == result

    for file in result.files:  # What is lost, and not altered, is made again.
        (path.parents[1] / file.sha256[:2] / file.sha256).unlink(missing_ok=True)
    assert await completes(ditto, start, "visualization") == result

    [saved] = await ditto.stores.memory.get(ditto.tenant, keys=[f"ditto/{result.task_id}/analysis/outcome"])
    outcome = saved.content["outcome"]["sha256"]  # The files can be made again, but not the record of them.
    (path.parents[1] / outcome[:2] / outcome).unlink()
    assert (await refusal(start("visualization"))).startswith("EVIDENCE_ALTERED")
    assert len(model.requests) == 2


async def test_the_rules_refuse_what_the_general_checks_cannot(run, sources):
    def checked(mode, paths, **arguments):
        return run(mode, paths, arguments, checks=[f"sales_check_{mode}"])

    def pending(text):
        return text.replace("paid'", "pending'").replace('paid"', 'pending"')

    metrics = [{"name": name, "sql": pending(sql)} for name, sql in _data._METRICS.items()]
    bars = {"kind": "bar", "x": "region", "y": "revenue_usd", "group": "status"}
    wrong = [
        checked("query", sources, sql=_query._SQL.replace("quantity * ", ""), parameters=["paid"]),
        checked("cleaning", sources[:1], code=_data._CLEAN.replace("1000)", "2000)")),
        checked("calculation", sources, code=pending(_data._CALCULATE), sql=pending(_data._FIGURES)),
        checked("visualization", sources, sql=_data._BARS.replace("LEFT JOIN", "JOIN"), **bars),
        checked("interpretation", sources, metrics=metrics),
    ]
    for message in await asyncio.gather(*map(refusal, wrong)):
        assert "breaks the sales rules" in message
    right = await checked("query", sources, sql=_query._SQL, parameters=["paid"])
    assert ["East", 2 * PRICE, 1] in right.outcome.result["rows"]


def test_the_rules_give_the_known_answers():
    orders, rejected = _sales_rules.clean(
        dict(zip(_sales.COLUMNS, r, strict=True)) for r in _sales.raw_rows(PRICE)
    )
    assert orders == _sales.clean_rows(PRICE)
    reasons = ["duplicate_order_id", "invalid_number", "invalid_number", "invalid_date", "invalid_status"]
    assert rejected == list(enumerate([*reasons, "invalid_number"], 8))
    assert _sales_rules.totals([orders[3], orders[3]._replace(unit_cents=251)])["average_order_cents"] == 251
