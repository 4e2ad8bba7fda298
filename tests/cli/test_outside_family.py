"""A family that is defined outside the project runs, prints and verifies, through the bundled ones' records."""

import importlib

from tests.cli.driver import Cli

LOOP = """
from temporalio import workflow
from ditto_runtime import Builder, Loop, Ref, Task, ToolContract, Value, graph
from ditto_workflows import File

class Passage(Value):
    text: str

class Tally(Value):
    words: int
    files: tuple[File, ...]

COUNT = ToolContract("count_words", Passage, Tally)

@graph("tally.count")
def count(g: Builder[str]) -> Ref[Tally]:
    return g.tool("count", COUNT, g.input.map(lambda text: Passage(text=text)))

@workflow.defn(name="tally")
class TallyLoop:
    @workflow.run
    async def run(self, task: Task[str]) -> Tally:
        return await Loop(task).run(count, task.input, key="count")
"""
FAMILY = """
from ditto_activities import export_files
from ditto_activities._families._family import Family
from ditto_activities._publishing._manifest import MANIFEST, REPORT, manifest
from ditto_activities._publishing._verify import ReportCheck
from ditto_cli._presenter import Presenter, ResultView, StepName
from ditto_runtime import ToolContext, Value, tool
from ditto_workflows import File

import tally_loop

class Report(Value):
    text: str
    words: int

def tools():
    @tool(tally_loop.COUNT, effect="read")
    async def count_words(passage: tally_loop.Passage, context: ToolContext) -> tally_loop.Tally:
        report = Report(text=passage.text, words=len(passage.text.split()))
        file = await File.put(context.artifacts, REPORT, report.model_dump_json())
        listing = await File.put(context.artifacts, MANIFEST, manifest("tally", "1", context.task_id, [file]))
        return tally_loop.Tally(words=report.words, files=(file, listing))

    return [count_words]

def check(found, manifest, sources):
    if (report := found.load(REPORT, Report)) is None:
        return False
    if report.words == len(report.text.split()):
        found.checked.append("The count, against the text.")
    else:
        found.fault(REPORT, "unsupported", "The text has another count.")
    return True

async def show(context, result):
    await export_files(result.files, context.artifacts, context.folder)
    context.out.say(f"{context.task_id} has {result.words} words.")
    context.out.exit_code = 0 if result.words else 1
    return {"words": result.words}

FAMILY = Family(workflows=lambda: [tally_loop], tools=tools, folder_checks=[ReportCheck("tally", check)])
PRESENTER = Presenter(
    result_fields=("words", "files"),
    result_view=lambda: ResultView(tally_loop.Tally, show),
    name_step=lambda stage: StepName("Count the words") if stage.graph == "tally.count" else None,
)
"""


async def test_an_outside_family_runs_prints_and_verifies(stack, serve, tenant, tmp_path, monkeypatch):
    (tmp_path / "tally_loop.py").write_text(LOOP)
    (tmp_path / "tally.py").write_text(FAMILY)
    monkeypatch.syspath_prepend(tmp_path)
    tally = importlib.import_module("tally")
    cli, load, flags = Cli(stack.home, tmp_path), ("--load", "tally.py"), ("--tenant", tenant)
    async with serve(tally) as ditto:
        await ditto.run(tally.tally_loop.TallyLoop.run, "one two three", id="t")
        await ditto.run(tally.tally_loop.TallyLoop.run, " ", id="blank")

    assert "✓ Count the words" in (await cli.run("status", "t", *load, *flags)).stdout
    shown = await cli.run("result", "t", "--out", "out", *load, *flags)
    assert (shown.code, shown.stdout) == (0, "t has 3 words.\n")
    assert await cli.json("result", "blank", *load, *flags, code=1) == {"words": 0}
    assert (await cli.json("result", "t", *flags))["result"]["words"] == 3

    assert (await cli.json("verify", "out", *load))["checked"] == ["The count, against the text."]
    unknown = (await cli.json("verify", "out", code=1))["mismatches"][0]
    assert unknown["name"] == "report.manifest.json" and "--load" in unknown["detail"]
    (tmp_path / "out/report.json").write_text('{"text": "one two three", "words": 4}')
    [mismatch] = (await cli.json("verify", "out", *load, code=1))["mismatches"]
    assert (mismatch["name"], mismatch["problem"]) == ("report.json", "unsupported")
