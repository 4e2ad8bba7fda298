"""The release report's rules, plans and work."""

from datetime import datetime

from ditto_runtime import Artifact, Builder, DittoError, Loop, Ref, Value, graph

from .._file import File
from .._stages import draft, memory_key
from ..conversation import Application, Blocked, CheckedRequest, Choice, Done
from ._contracts import PIN_SOURCE, WRITE_DRAFT, Draft
from ._needs import Release
from ._request import ReleaseSetup, ReleaseSource, Style

ReleaseRequest = CheckedRequest[Release, ReleaseSetup]

_COSTS: dict[Style, int] = {"brief": 500, "detailed": 1000}
_LABELS = {
    "brief": {"en": "Brief report, {}", "zh": "简要报告，{}"},
    "detailed": {"en": "Detailed report with a reading guide, {}", "zh": "详细报告，含阅读指南，{}"},
}
_BLOCKS = {
    "UNKNOWN_TOPIC": {"en": "The source covers only the project {}.", "zh": "资料中只有项目 {}。"},
    "POLICY_DENIED": {
        "en": "Publishing is not allowed. Ask for a draft only.",
        "zh": "不允许发布，只能生成草稿。",
    },
    "DEADLINE_EXPIRED": {
        "en": "The deadline, {}, has passed. Give a later one.",
        "zh": "截止时间 {} 已过，请给出新的时间。",
    },
    "BUDGET_EXCEEDED": {
        "en": "The budget is {}, and the report costs {}.",
        "zh": "预算为 {}，而报告需要 {}。",
    },
    "SOURCE_CHANGED": {
        "en": "The source has changed since this conversation began. Put it back, or start a new conversation.",
        "zh": "资料在对话开始后已被修改。请恢复原文件，或开始新的对话。",
    },
}
_DONE = {
    "en": "The draft is ready: {}. It is due {}, and costs {} of a budget of {}. Nothing was published.",
    "zh": "草稿已生成：{}。截止时间 {}，费用 {}，预算 {}。未发布任何内容。",
}


class Registration(Value):
    draft: Draft
    save_as: str


@graph("ditto.release.pin")
def pin(g: Builder[ReleaseSource]) -> Ref[ReleaseSource]:
    return g.tool("pin", PIN_SOURCE, g.input)


@graph("ditto.release.report")
def report(g: Builder[Registration]) -> Ref[Artifact]:
    written = g.tool("write", WRITE_DRAFT, g.input.map(lambda registration: registration.draft))
    g.memory.write("register", [g.input.zip(written).map(lambda pair: draft(pair[0].save_as, pair[1]))])
    return written


async def _prepare(loop: Loop, setup: ReleaseSetup) -> ReleaseSetup:
    return setup.model_copy(update={"source": await loop.run(pin, setup.source, key="source")})


def _policy(request: ReleaseRequest) -> Blocked | None:
    needs, topic, cost = request.needs, request.setup.source.topic or "", _COSTS[_style(request)]
    if "".join(needs.topic.casefold().split()) != "".join(topic.casefold().split()):
        return _blocked(request, "UNKNOWN_TOPIC", topic)
    if needs.permission == "publish":
        return _blocked(request, "POLICY_DENIED")
    if datetime.fromisoformat(needs.deadline) <= request.now:
        return _blocked(request, "DEADLINE_EXPIRED", needs.deadline)
    if needs.budget_cents < cost:
        return _blocked(request, "BUDGET_EXCEEDED", _yuan(request, needs.budget_cents), _yuan(request, cost))
    return None


def _plans(request: ReleaseRequest) -> list[Choice] | None:
    if request.setup.mode != "choices":
        return None
    return [
        Choice(id=style, label=request.say(_LABELS[style]).format(_yuan(request, cost)))
        for style, cost in _COSTS.items()
        if cost <= request.needs.budget_cents
    ]


async def _write(loop: Loop, request: ReleaseRequest) -> Done | Blocked:
    needs, style = request.needs, _style(request)
    wanted = Draft(
        **needs.model_dump(include={"audience", "deadline", "format", "scope"}),
        source=request.setup.source,
        style=style,
        cost_cents=_COSTS[style],
        language=request.language,
    )
    key = memory_key(request.id, "release", f"report/{request.revision:06}")
    try:
        written = await loop.run(report, Registration(draft=wanted, save_as=key), key="report")
    except DittoError as error:
        if error.code != "SOURCE_CHANGED":
            raise
        return _blocked(request, "SOURCE_CHANGED")
    name = f"artifacts/{request.id}-r{request.revision}.{'md' if needs.format == 'markdown' else 'json'}"
    amounts = _yuan(request, wanted.cost_cents), _yuan(request, needs.budget_cents)
    file = File(file=name, sha256=written.sha256, bytes=written.size)
    return Done(text=request.say(_DONE).format(name, needs.deadline, *amounts), files=(file,))


def _style(request: ReleaseRequest) -> Style:
    return "detailed" if request.choice == "detailed" else "brief"


def _blocked(request: ReleaseRequest, reason: str, *details: str) -> Blocked:
    return Blocked(reason=reason, text=request.say(_BLOCKS[reason]).format(*details))


def _yuan(request: ReleaseRequest, cents: int) -> str:
    return f"{cents // 100}.{cents % 100:02} {request.say({'en': 'yuan', 'zh': '元'})}"


RELEASE = Application(
    name="release",
    purpose={"en": "It drafts a project's release report.", "zh": "本服务可以为项目起草发布报告。"},
    intent="create_report",
    needs=Release,
    setup=ReleaseSetup,
    prepare=_prepare,
    rules=[_policy],
    choices=_plans,
    work=_write,
)
