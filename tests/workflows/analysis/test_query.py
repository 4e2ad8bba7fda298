from ditto_activities import export_files
from ditto_workflows.analysis import MODES
from tests.workflows.analysis.shop import PLAN, ROWS, make_shop, replies, request_for

QUERY = MODES["query"]


async def test_answers_across_a_database_and_a_csv(serve, model, layout, tmp_path):
    model.script = replies
    async with serve() as ditto:
        request = await request_for(ditto, make_shop(tmp_path))
        result = await ditto.run(QUERY.run, request, id="q", layout=layout)
        report = await result.report.load(ditto.artifacts)
        await export_files({f.file: f.sha256 for f in result.files}, ditto.artifacts, tmp_path / "out")
        assert await ditto.run(QUERY.run, request, id="q", layout=layout) == result
    assert report.plan.model_dump() == PLAN
    assert report.outcome.result["rows"] == ROWS
    assert len(model.requests) == 2
    text = (tmp_path / "out" / "report.md").read_text()
    assert "| North | 4200 |" in text
    assert "The model was scripted" in text
    assert (tmp_path / "out" / "result.csv").read_text(
        "utf-8-sig"
    ) == "region,revenue_cents\nNorth,4200\nEast,1500\n"
