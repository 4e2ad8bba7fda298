"""What users can name must stay as it is. To accept a change, run this file with UPDATE_SNAPSHOTS=1."""

import asyncio
import json
import os
from pathlib import Path

import pytest

from ditto_activities._families import FAMILIES
from ditto_dev import ScriptedRequest, check_snapshot
from ditto_dev._demos._jobs import failed_job
from ditto_dev._demos._sales import write_csv
from ditto_workflows.analysis import MODES, Request, _prompts
from ditto_workflows.jobs import _prompt as job_prompt
from tests.upgrades import office, surface
from tests.upgrades.scenarios import DEMOS, VAGUE, Scene, Scripts

SNAPSHOTS = Path(__file__).with_name("snapshots")


@pytest.mark.parametrize("part", surface.PARTS, ids=lambda part: part.__name__)
def test_nothing_public_is_removed_or_changed(part):
    file, now = SNAPSHOTS / f"{part.__name__}.json", part()
    breaks, additions = surface.differences(json.loads(file.read_text()) if file.exists() else {}, now)
    if os.environ.get("UPDATE_SNAPSHOTS") == "1":
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(now, indent=0, sort_keys=True) + "\n")
        print("".join(f"\nBREAK accepted: {each}" for each in breaks))
        return
    assert not breaks, "\n".join(["This BREAKS users of earlier versions:", *breaks])
    assert not additions, "\n".join(["Run with UPDATE_SNAPSHOTS=1 to keep these for good:", *additions])


def test_the_lists_see_what_they_should():
    now = surface.api() | surface.names() | surface.cli()
    saved = now | {
        "ditto_runtime.Loop.run(key=)": "key: str = ''",
        "ditto_runtime.Task.layout": "Layout = 'x'",
    }
    for name in [
        "ditto_runtime.Loop.run(timeout=)",
        "update, signal or query ditto.approve",
        "run --no-explain",
    ]:
        del saved[name]
    breaks, additions = surface.differences(saved, now)
    assert breaks == [
        "removed ditto_runtime.Loop.run(key=)",
        "changed ditto_runtime.Task.layout: Layout = 'x' -> Layout = 'staged'",
    ]
    assert len(additions) == 3


@pytest.mark.parametrize(
    ("was", "now", "is_break"),
    [
        ("GOAL", "GOAL?", False),
        ("ID ASK?", "ID ASK...?", False),
        ("", "ID?", False),
        ("GOAL?", "GOAL", True),
        ("ID ASK", "ID? ASK", True),
        ("ID", "ID KEY", True),
        ("ID KEY?", "ID", True),
        ("FILES...", "FILES?", True),
        ("ID", "ID --by", True),
    ],
)
def test_a_command_may_only_come_to_take_more(was, now, is_break):
    breaks, additions = surface.differences({"agent": was}, {"agent": now})
    assert (len(breaks), len(additions)) == (is_break, not is_break)


@pytest.mark.parametrize(
    ("now", "is_break"),
    [("Literal['a', 'b', 'c']", False), ("Literal['a']", True), ("Literal['a', 'b', 'c'] | None", True)],
)
def test_a_literal_may_only_gain_values(now, is_break):
    breaks, _ = surface.differences({"a.state": "Literal['a', 'b']"}, {"a.state": now})
    assert len(breaks) == is_break


@pytest.mark.parametrize(("now", "is_break"), [("Literal[1, 2] = 1", False), ("Literal[1, 2] = 2", True)])
def test_a_literal_keeps_its_default(now, is_break):
    breaks, _ = surface.differences({"a.format": "Literal[1] = 1"}, {"a.format": now})
    assert len(breaks) == is_break


def test_schemas():
    check_snapshot(SNAPSHOTS / "schemas.json", FAMILIES)


async def test_prompts(serve, model, tmp_path):
    """Three real tasks show what the engine adds. The other modes' own words are read from their declarations."""
    model.script = scripts = Scripts()
    async with serve(office.TOOLS) as ditto:
        query, agent, talk = (
            Scene(ditto, scripts, tmp_path, id, "inline") for id in ("query", "agent", "talk")
        )
        request = Request(
            sources=[{"path": write_csv(tmp_path).name}], instruction="How many orders are there?"
        )
        plan = {"tool": "data_query", "arguments": {"sql": "SELECT COUNT(*) AS orders FROM sales"}}
        insight = {"text": "There are 12.", "evidence": [{"pointer": "/rows/0/0", "value": 12}]}
        replies = {"Plan": plan, "Interpretation": {"summary": "There are 12.", "insights": [insight]}}
        handles = [
            await query.start(DEMOS["query"].mode.run, request, lambda asked: replies[asked.schema_name]),
            await agent.agent(),
        ]
        await asyncio.gather(
            (await talk.talk(idle_seconds=1)).send(VAGUE), *(each.result() for each in handles)
        )
    declared = {
        name: [mode.prompt, mode.guidance, mode.instruction, mode._lookups_prompt * bool(mode.lookups)]
        for name, mode in MODES.items()
    }
    declared["every mode"] = {name: text for name, text in vars(_prompts).items() if name.isupper()}
    with failed_job(tmp_path, "transient", "job") as (_, job):
        declared["job_recovery"] = [job_prompt.SYSTEM, job_prompt.briefing(job).replace(job.origin, "ORIGIN")]
    check_snapshot(SNAPSHOTS / "prompts.json", requests=[*model.requests, ScriptedRequest(declared)])
