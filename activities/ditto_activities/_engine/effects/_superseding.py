"""The receipt outranks what Memory saved: an undo or a resolution supersedes the outcome, and the turns after it.

Records cannot be changed, so a superseded one gets a marker, and its next edition another name. A call's marker also
tells the decision that reads its outcome, which then forks the transcript. The turns before the fork stay, and the
receipts of those after it answer equal calls, as those of any abandoned transcript do.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from ditto_runtime import MemoryRecord, ToolDispatchResult, digest

from ..stores._memos import Memos
from ..stores._receipt import UNDO, Receipt
from ..stores._receipts import Receipts

Call = tuple[str, str]
"""A transcript's name, or "" if it has none, and a call's ID."""
OutcomesOf = Callable[[MemoryRecord], Awaitable[Sequence[ToolDispatchResult]]]

SAVED_CALL = re.compile(
    r"ditto/[^/]+/call/(?P<step>.*)/(?P<digest>[0-9a-f]{32})(?:/(?P<transcript>[^/~]+))?(?:~\d+)?"
)
"""The key of a call's saved outcome, in any edition."""


def fork_marker(call: Call, number: int = 1) -> str:
    """Name the record which says that the call's outcome has been superseded for the `number`th time."""
    return f"fork/{digest(call)[:32]}/{number}"


@dataclass(frozen=True)
class Editions:
    """One task's saved records, as far as its receipts let them stand."""

    memos: Memos
    receipts: Receipts

    async def find(
        self, name: str, outcomes_of: OutcomesOf | None, call: Call | None = None
    ) -> tuple[str, MemoryRecord | None]:
        """Give the edition that stands, or else the name to save the next one under.

        `outcomes_of` gives the outcomes that a record rests on. Without it, none is newly superseded.
        """
        edition, number = name, 1
        while True:
            marker = f"superseded/{digest(edition)[:32]}"
            record, is_superseded = await self.memos.get_each(edition, marker)
            if record is None:
                return edition, None
            if not is_superseded:
                outcomes = await outcomes_of(record) if outcomes_of else ()
                below = await self._news_below(outcomes)
                if not below and not any([await self._is_overruled(each) for each in outcomes]):
                    return edition, record
                told: list[str] = [fork_marker(call, number), *below] if call else []
                await self.memos.put(marker, True, beside=dict[str, JsonValue].fromkeys(told, True))
            number += 1
            edition = f"{name}~{number}"

    async def forks(self, calls: Sequence[Call]) -> list[int]:
        """Count how often each call's outcome has been superseded."""
        counts = [0] * len(calls)
        for index, call in enumerate(calls):
            while await self.memos.get(fork_marker(call, counts[index] + 1)):
                counts[index] += 1
        return counts

    async def inherit(self, calls: Sequence[Call], transcript: str) -> None:
        """Record that a fork has had the results of the calls before it, so that an equal call after it is new."""
        wanted, steps = Counter(calls), defaultdict[Call, set[str]](set)
        for record in reversed([each async for each in self.memos.newest("call/")]):
            named = SAVED_CALL.fullmatch(record.key or "")
            outcome = ToolDispatchResult.model_validate(record.content)
            if named is None:
                continue
            call = (named["transcript"] or "", outcome.tool_call_id)
            # After compaction a model may use an ID again, and then the earlier steps are the fork's.
            if len(steps[call]) < wanted[call]:
                steps[call].add(named["step"])
            if named["step"] in steps[call] and outcome.receipt and outcome.status == "success":
                await self.receipts._mark_answered(outcome.receipt, transcript, named["step"])

    async def _is_overruled(self, outcome: ToolDispatchResult) -> bool:
        receipt = await self.receipts.get(outcome.receipt) if outcome.receipt else None
        if receipt is None:
            return False
        if outcome.status != "unknown":
            return outcome.status == "success" and receipt.state in ("undoing", "undone")
        # A call that met an unfinished undo names that undo's receipt.
        return _is_news(receipt) or (receipt.key.startswith(UNDO) and receipt.result is not None)

    async def _news_below(self, outcomes: Sequence[ToolDispatchResult]) -> list[str]:
        """Name each undo and resolution in the sub-agents' tasks that no delegation has been superseded for."""
        names = [
            f"heard/{digest([outcome.task_id, receipt.key, receipt.fence])[:32]}"
            for outcome in outcomes
            if outcome.task_id
            for receipt in await self.receipts._of_tree(outcome.task_id)
            if _is_news(receipt)
        ]
        heard = await self.memos.get_each(*names) if names else []
        return [name for name, record in zip(names, heard, strict=True) if record is None]


def _is_news(receipt: Receipt) -> bool:
    """Whether it has been undone, or a caller was told `unknown` and none has heard what was found since."""
    result = receipt.result
    is_resolved = result is not None and (result.by_operator or result.code == "ABSENT")
    return receipt.state in ("undoing", "undone") or (receipt.doubted and is_resolved)


async def unknown_keys(receipts: Receipts, outcomes: Sequence[ToolDispatchResult]) -> tuple[str, ...]:
    """Name the receipts behind these outcomes, and behind their sub-agents', that are still unknown."""
    found: list[Receipt | None] = []
    for outcome in outcomes:
        if outcome.task_id:
            found += await receipts.unknown(outcome.task_id)
        elif outcome.status == "unknown" and outcome.receipt:
            found.append(await receipts.get(outcome.receipt))
    return tuple(dict.fromkeys(each.key for each in found if each and each.state == "unknown"))
