"""The release report's tools: they pin `source.json`, read times and money, and write the draft."""

import asyncio
import hashlib
import json
import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, StrictInt, ValidationError

from ditto_activities._engine.stores._private import PrivateFiles
from ditto_activities._publishing._integrity import intact
from ditto_activities._publishing._markup import inline, table
from ditto_runtime import Artifact, Artifacts, DittoError, ToolContext, tool
from ditto_workflows.conversation import Heard, Reading
from ditto_workflows.release import ReleaseSource
from ditto_workflows.release._internal import (
    PIN_SOURCE,
    READ_BUDGET,
    READ_DEADLINE,
    WRITE_DRAFT,
    BudgetWords,
    DeadlineWords,
    Draft,
)

from ._deadline import read_instant
from ._expressions import Unclear
from ._money import read_cents

_SOURCE_BYTES = 1_000_000
_TEXTS = {
    "amount": (
        "What is the budget? Give one amount with its unit, such as 25 yuan.",
        "预算是多少？请给出一个带单位的金额，例如 25 元。",
    ),
    "currency": (
        "Budgets are in yuan, and I convert no currency. How many yuan?",
        "预算以人民币计，不做汇率换算。请问是多少元？",
    ),
    "range": (
        "The budget must be whole cents, up to 10,000 yuan. What is it?",
        "预算须精确到分，且不超过 10000 元。请问是多少？",
    ),
    "date": (
        "On which date is it due? Write it like 2027-12-15.",
        "截止日期是哪一天？请写成 2027-12-15 这样的形式。",
    ),
    "time": (
        "At what time of day is it due? Write it like 17:00.",
        "截止时间是几点？请写成 17:00 这样的形式。",
    ),
    "zone": (
        "In which time zone is the deadline? Name it like UTC+8 or Asia/Shanghai.",
        "截止时间按哪个时区？例如北京时间或 UTC+8。",
    ),
    "deadline": (
        "When is it due? Give the date, time and time zone together, like 2027-12-15 17:00 UTC+8.",
        "截止时间是？请同时给出日期、时间和时区，例如 2027-12-15 17:00 北京时间。",
    ),
    "clock_change": (
        "The clocks change then, so that time is skipped or comes twice. Give it in UTC.",
        "该时刻正值夏令时切换，不存在或出现两次。请用 UTC 给出。",
    ),
    "season": (
        "That zone name is not in use on that date. Name the city, or an offset such as UTC-8.",
        "该时区名称在那一天不适用。请给出城市或 UTC-8 这样的时差。",
    ),
    "title": ("Release report: {}", "发布报告：{}"),
    "facts": ("Draft for {}. Due {}. Plan: {}, {} cents.", "草稿，面向{}。截止时间 {}。方案：{}，{} 分。"),
    "engineering": ("engineering", "工程团队"),
    "customers": ("customers", "客户"),
    "brief": ("brief", "简要"),
    "detailed": ("detailed", "详细"),
    "changes": ("Changes", "变更"),
    "no_changes": ("The source lists no changes.", "资料中没有列出变更。"),
    "metrics": ("Metrics", "指标"),
    "tests_passed": ("Tests passed", "通过的测试"),
    "fixes": ("Fixes", "修复"),
    "guide": ("Reading guide", "阅读指南"),
    "guide_changes": (
        "Changes lists what is new, in the source's own words and order.",
        "“变更”按资料的原文和顺序列出新内容。",
    ),
    "guide_metrics": (
        "Metrics gives the source's counts of passed tests and of fixes.",
        "“指标”给出资料中通过的测试数和修复数。",
    ),
}


class _Metrics(BaseModel):
    tests_passed: Annotated[StrictInt, Field(ge=0)]
    fixes: Annotated[StrictInt, Field(ge=0)]


class _Facts(BaseModel):
    topic: Annotated[str, Field(max_length=100, pattern=r"\S")]
    changes: Annotated[list[Annotated[str, Field(max_length=1000)]], Field(max_length=20)]
    metrics: _Metrics


async def store_release_source(path: Path, artifacts: Artifacts) -> ReleaseSource:
    """Check a `source.json` and put it in the artifact store, where any worker can read it."""
    data = await asyncio.to_thread(_read, path, artifacts)
    _parse(data, str(path))
    return ReleaseSource(path=str(path.absolute()), sha256=(await artifacts.put(data)).sha256)


@tool(PIN_SOURCE, effect="read", controller_only=True, fresh=True)
async def pin_source(source: ReleaseSource, context: ToolContext) -> ReleaseSource:
    if source.sha256 and source.path and not os.path.lexists(context.cwd / source.path):
        # The file is on the client's host, so only its copy can be read.
        source = ReleaseSource(sha256=source.sha256)
    data = await _current(source, context)
    facts = _parse(data, source.path or "The source")
    return ReleaseSource(
        path=source.path, sha256=(await context.artifacts.put(data)).sha256, topic=facts.topic
    )


@tool(WRITE_DRAFT, effect="read", controller_only=True, fresh=True)
async def write_draft(draft: Draft, context: ToolContext) -> Artifact:
    facts = _parse(await _current(draft.source, context), "The source")
    if draft.format == "markdown":
        return await context.artifacts.put(_markdown(draft, facts), "text/markdown")
    report = {
        "topic": facts.topic,
        **draft.model_dump(include={"audience", "deadline", "style", "cost_cents"}),
        "sections": {name: part for name, part in facts.model_dump().items() if name in draft.scope},
    }
    return await context.artifacts.put(
        json.dumps(report, ensure_ascii=False, indent=2) + "\n", "application/json"
    )


@tool(READ_DEADLINE, effect="read", controller_only=True, fresh=True)
def read_deadline(heard: Heard[DeadlineWords]) -> Reading:
    try:
        return Reading(value=read_instant(heard))
    except Unclear as unclear:
        # With only a quote to go by, parts from several turns cannot be joined, so asking for one would never end.
        is_partial = unclear.args[0] in ("date", "time", "zone") and not any(dict(heard.said).values())
        return _asking("deadline" if is_partial else unclear.args[0], heard)


@tool(READ_BUDGET, effect="read", controller_only=True, fresh=True)
def read_budget(heard: Heard[BudgetWords]) -> Reading:
    try:
        return Reading(value=read_cents(heard))
    except Unclear as unclear:
        return _asking(unclear.args[0], heard)


def _asking(question: str, heard: Heard[Any]) -> Reading:
    return Reading(question=_TEXTS[question][heard.language == "zh"])


async def _current(source: ReleaseSource, context: ToolContext) -> bytes:
    """Read the file itself if it is in the workspace, so that an edit shows. Otherwise read the stored copy."""
    path = None if source.path is None else (context.cwd / source.path.replace("\0", "")).resolve()
    if path is None or not path.is_relative_to(context.cwd):
        if source.sha256 is None:
            raise DittoError(
                "SOURCE_DENIED", f"{source.path} leads outside the worker's workspace, DITTO_WORKSPACE."
            )
        with intact("source"):
            return await context.artifacts.get(source.sha256)
    if source.sha256 is not None and not path.is_file():
        raise DittoError("SOURCE_CHANGED", f"{source.path} is no longer there.")
    data = await asyncio.to_thread(_read, path, context.artifacts)
    if source.sha256 not in (None, hashlib.sha256(data).hexdigest()):
        raise DittoError("SOURCE_CHANGED", f"{source.path} no longer has the SHA-256 {source.sha256}.")
    return data


def _read(path: Path, artifacts: Artifacts) -> bytes:
    PrivateFiles.of(artifacts).refuse(path)
    if not path.is_file():
        raise DittoError(
            "SOURCE_MISSING", f"{path} {'is not a file' if path.exists() else 'does not exist'}."
        )
    try:
        with path.open("rb") as file:
            return file.read(_SOURCE_BYTES + 1)
    except OSError as error:
        raise DittoError("SOURCE_UNREADABLE", f"{path} cannot be read: {error.strerror or error}.") from None


def _parse(data: bytes, name: str) -> _Facts:
    problem = f"it has more than {_SOURCE_BYTES:,} bytes"
    if len(data) <= _SOURCE_BYTES:
        try:
            return _Facts.model_validate_json(data.decode(json.detect_encoding(data)))
        except ValidationError as error:
            problem = DittoError.of(error).message
        except UnicodeError:
            problem = "it is not UTF-8"
    raise DittoError(
        "INVALID_SOURCE",
        f"{name} is not a release source ({problem}). It should be like "
        '{"topic": "Atlas", "changes": ["..."], "metrics": {"tests_passed": 1, "fixes": 0}}.',
    )


def _markdown(draft: Draft, facts: _Facts) -> str:
    def say(name: str) -> str:
        return _TEXTS[name][draft.language == "zh"]

    blocks = [
        "# " + say("title").format(inline(facts.topic)),
        say("facts").format(say(draft.audience), draft.deadline, say(draft.style), draft.cost_cents),
    ]
    if draft.style == "detailed":
        blocks += [
            f"## {say('guide')}",
            "\n".join(f"- {say(f'guide_{name}')}" for name in sorted(draft.scope)),
        ]
    if "changes" in draft.scope:
        listed = "\n".join(f"- {inline(change)}" for change in facts.changes)
        blocks += [f"## {say('changes')}", listed or say("no_changes")]
    if "metrics" in draft.scope:
        counts = facts.metrics.model_dump()
        blocks += [f"## {say('metrics')}", table(list(map(say, counts)), [list(counts.values())])]
    return "\n\n".join(blocks) + "\n"
