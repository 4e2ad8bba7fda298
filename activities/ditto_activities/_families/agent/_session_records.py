"""A session in Memory. Each record is written once, and a turn reads a fixed number of them.

session/message/ID         the digest of the message's content
session/turn/N             how turn N began
session/turn/N/join/I      a message that joined it
session/turn/N/end         how it ended. Only the last turn can lack this
session/answer/ID          the number of the turn that answered the message
session/failed/ID          the number of the turn that first took it, if that failed and another has followed
"""

from collections.abc import Sequence
from typing import Any, TypeVar

from pydantic import BaseModel

from ditto_activities._engine.stores._bundle import Stores
from ditto_activities._engine.stores._memos import Memos
from ditto_runtime import ContextRef, MemoryDraft, MemoryRecord, digest
from ditto_runtime._internal import Envelope, Step
from ditto_workflows._internal import as_record
from ditto_workflows.agent import AgentOptions, AgentResult
from ditto_workflows.agent._internal import stages

ModelT = TypeVar("ModelT", bound=BaseModel)

_STRIDES = (32**3, 32**2, 32, 1)


class TurnEnd(Envelope):
    result: AgentResult[Any]
    messages: tuple[stages.UserMessage, ...]
    context: ContextRef
    window: stages.Window = stages.Window()
    compacted: bool = False
    failed: bool = False


class SessionRecords:
    def __init__(self, memos: Memos) -> None:
        self._memos = memos

    async def take_id(self, id: str, content_digest: str) -> bool:
        """Tie a message ID to its content. False if it is tied to other content."""
        return (await self._memos.put(_name("message", id), content_digest)).content == content_digest

    async def result_of(self, id: str) -> AgentResult[Any] | None:
        if (record := await self._memos.get(_name("answer", id))) is None:
            return None
        end = _parse(TurnEnd, await self._memos.get(f"session/turn/{record.content}/end"))
        return end.result if end else None

    async def first_turn_of(self, id: str) -> int | None:
        record = await self._memos.get(_name("failed", id))
        return int(str(record.content)) if record else None

    async def latest(self, expected: int | None) -> tuple[stages.TurnStart | None, TurnEnd | None]:
        """Give the last turn. The workflow's own count is out of date after a reset or a failure."""
        if expected is not None:
            turn, following = await self.turns([expected, expected + 1])
            if turn[0] is not None and following[0] is None:
                return turn
        number = 0
        for stride in _STRIDES:
            found = 32
            while found == 32:
                names = [f"session/turn/{number + stride * step}" for step in range(1, 33)]
                found = sum(record is not None for record in await self._memos.get_each(*names))
                number += stride * found
        return (await self.turns([number]))[0]

    async def turns(self, numbers: Sequence[int]) -> list[tuple[stages.TurnStart | None, TurnEnd | None]]:
        names = [f"session/turn/{number}{part}" for number in numbers for part in ("", "/end")]
        records = await self._memos.get_each(*names)
        return [
            (_parse(stages.TurnStart, start), _parse(TurnEnd, end))
            for start, end in zip(records[::2], records[1::2], strict=True)
        ]

    async def joins(self, turn: int) -> list[stages.Join]:
        joins: list[stages.Join] = []
        while join := _parse(
            stages.Join, await self._memos.get(f"session/turn/{turn}/join/{len(joins) + 1}")
        ):
            joins.append(join)
        return joins

    async def begin(self, start: stages.TurnStart, events: Sequence[MemoryDraft]) -> stages.TurnStart:
        record = await self._memos.put(f"session/turn/{start.number}", as_record(start), events=events)
        return stages.TurnStart.model_validate(record.content)

    async def join(self, join: stages.Join, events: Sequence[MemoryDraft]) -> stages.Join:
        record = await self._memos.put(
            f"session/turn/{join.turn}/join/{join.index}", as_record(join), events=events
        )
        return stages.Join.model_validate(record.content)

    async def end(self, start: stages.TurnStart, end: TurnEnd, events: Sequence[MemoryDraft]) -> TurnEnd:
        if end.failed:
            unseen = [each.id for each in end.messages if await self.first_turn_of(each.id) is None]
            beside = {_name("failed", id): start.first for id in unseen}
        else:
            beside = {_name("answer", each.id): start.number for each in end.messages}
        record = await self._memos.put(
            f"session/turn/{start.number}/end", as_record(end), beside=beside, events=events
        )
        return TurnEnd.model_validate(record.content)


async def read_session_options(stores: Stores, tenant: str, id: str) -> AgentOptions:
    """Give the options with which the bundled agent took a session's last turn, or else the defaults."""
    step = Step(tenant=tenant, task=id, key="", node="", store=stores.id)
    start, _ = await SessionRecords(Memos(stores.memory, step)).latest(None)
    if start is None or start.options is None:
        return AgentOptions()
    return AgentOptions.model_validate_json(await stores.artifacts(tenant).get(start.options))


def _name(kind: str, id: str) -> str:
    return f"session/{kind}/{digest(id)[:32]}"


def _parse(kind: type[ModelT], record: MemoryRecord | None) -> ModelT | None:
    return None if record is None else kind.model_validate(record.content, extra="ignore")
