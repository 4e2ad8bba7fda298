"""Finds the receipts that Temporal's histories know of and the database has lost, and stores them again."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from temporalio.client import Client, WorkflowExecution
from temporalio.service import RPCError, RPCStatusCode

from ditto_runtime import DittoError, Tool
from ditto_runtime._internal import Components

from .._namespaces import namespace_id
from .._redaction import describe
from ..stores._bundle import Stores
from ..stores._claims import PRUNED, PRUNING, REBUILT
from ..stores._receipt import Receipt
from ..stores._restoring import restore
from ._recorded_calls import recorded_calls
from ._recorded_receipts import Name, NeedsTool, RecordedReceipt

_READ_AT_ONCE = 10
_RUNS_LISTED, _RUNS_CHECKED, _CHECK_SECONDS = 5000, 500, 15
_CLOCK_SECONDS = 60
"""How far the database's clock may be from Temporal's."""
_GRAPH = "ditto-graph/"


@dataclass
class Rebuilt:
    """What `rebuild_receipts` stored, or would store."""

    receipts: dict[str, list[Receipt]] = field(default_factory=dict)
    """By tenant."""
    histories: int = 0
    """How many were read."""
    elsewhere: int = 0
    """Counts the receipts of tasks that ran on other stores. They are left alone."""
    problems: list[str] = field(default_factory=list)
    """What could not be read. Its receipts may still be missing."""


class Check(NamedTuple):
    """`lost` has each tenant and key. Of `listed` runs, `read` were compared with the database."""

    lost: list[tuple[str, str]]
    read: int
    listed: int
    problems: list[str]


async def rebuild_receipts(
    client: Client,
    stores: Stores,
    *components: object,
    tenant: str | None = None,
    newer_than: timedelta | None = None,
    dry_run: bool = False,
) -> Rebuilt:
    """Store the receipts that a restored database lacks, from every history that Temporal still has.

    Stop the workers first. A call that began and has no outcome becomes `unknown`, and a receipt that is newer than
    history stays. `components` are the workers' tools, which only such calls and those of the first release need.
    With `newer_than`, runs that ended longer ago are not read.
    """
    query = None
    if newer_than is not None:
        since = datetime.fromtimestamp(max(time.time() - newer_than.total_seconds(), 0), UTC)
        query = f"ExecutionStatus = 'Running' OR CloseTime >= '{since.isoformat()}'"
    runs = [run async for run in client.list_workflows(query)]
    scan = _Scan(client, stores, Components().add(*components).tools, tenant)
    await scan.read(runs)
    types = {run.id: run.workflow_type for run in runs}
    done = Rebuilt(histories=scan.histories, elsewhere=len(scan.elsewhere))
    for name, seen in await scan.lost():
        recorded, run = scan.found[name]
        try:
            receipt = await recorded.receipt(stores, name)
        except Exception as error:  # A tool's validator may raise anything.
            scan.note(name.key, error)
            continue
        if not dry_run:
            loop = run.parent_id if run.id.startswith(_GRAPH) and run.parent_id else run.id
            await _restore_task(client, stores, name.tenant, recorded, loop, types.get(loop, ""))
        if dry_run or await restore(stores.receipts(name.tenant), receipt, seen):
            done.receipts.setdefault(name.tenant, []).append(receipt)
    done.problems = list(scan.problems)
    return done


async def check_receipts(client: Client, stores: Stores) -> Check:
    """Compare a sample of histories with the database. Those of tasks that it has never heard of come first."""
    runs = [run async for run in client.list_workflows(limit=_RUNS_LISTED)]
    roots = sorted({run.root_id or run.id for run in runs})
    sql = f"SELECT workflow_id FROM tasks WHERE workflow_id IN ({', '.join('?' for _ in roots) or 'NULL'})"
    claimed = {id for (id,) in await stores._database.fetch(sql, roots)}

    def rank(run: WorkflowExecution) -> int:
        if (root := run.root_id or run.id) in claimed:
            return 1
        return 0 if root.startswith("ditto/") or run.id.startswith(_GRAPH) else 2

    scan = _Scan(client, stores, {}, outcomes_only=True)
    await scan.read(sorted(runs, key=rank)[:_RUNS_CHECKED], time.monotonic() + _CHECK_SECONDS)
    lost = [(name.tenant, name.key) for name, _ in await scan.lost()]
    return Check(lost, scan.histories, len(runs), list(scan.problems))


@dataclass
class _Scan:
    """`found` has history's last word on each receipt, and the run that holds it."""

    client: Client
    stores: Stores
    tools: Mapping[str, Tool]
    tenant: str | None = None
    outcomes_only: bool = False
    found: dict[Name, tuple[RecordedReceipt, WorkflowExecution]] = field(default_factory=dict)
    elsewhere: set[Name] = field(default_factory=set)
    problems: dict[str, None] = field(default_factory=dict)
    histories: int = 0

    async def read(self, runs: Sequence[WorkflowExecution], deadline: float = float("inf")) -> None:
        unread = iter(runs)

        async def reader() -> None:
            while time.monotonic() < deadline and (run := next(unread, None)):
                try:
                    await self._read(run)
                    self.histories += 1
                except Exception as error:  # A team's codec may raise anything.
                    if not (isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND):
                        self.note(f"The history of {run.id}", error)

        await asyncio.gather(*(reader() for _ in range(_READ_AT_ONCE)))

    async def lost(self) -> list[tuple[Name, Receipt | None]]:
        """Give those that the database is behind on, each with what it has.

        The oldest is first, so a parent's comes before its child's, and an undo after what it undoes.
        """
        lost = []
        for name, (recorded, _) in sorted(self.found.items(), key=lambda each: each[1][0].sent_at):
            seen = await self.stores.receipts(name.tenant).get(name.key)
            if _is_behind(seen, recorded) and not await self._is_pruned(name.tenant, recorded.fields["task"]):
                lost.append((name, seen))
        return lost

    def note(self, what: str, error: Exception) -> None:
        if isinstance(error, NeedsTool):
            problem = f"Calls to {error} cannot be judged without its code. Name its file with --load."
        else:
            why = error.message if isinstance(error, DittoError) else describe(error)
            problem = f"{what} cannot be read: {why}"
        self.problems[problem] = None

    async def _read(self, run: WorkflowExecution) -> None:
        async for call in recorded_calls(self.client, run):
            recorded = RecordedReceipt(call, self.tools.get(call.request.call.name) if call.request else None)
            if self.tenant not in (None, recorded.fields.get("tenant")):
                continue
            if self.outcomes_only and not call.dispatched:
                continue
            try:
                name = await recorded.name(self.stores)
            except Exception as error:
                self.note(f"A call in {run.id}", error)
                continue
            if name is None:
                continue
            if name.store != self.stores.id:
                self.elsewhere.add(name)
            elif name not in self.found or _order(recorded) > _order(self.found[name][0]):
                self.found[name] = recorded, run

    async def _is_pruned(self, tenant: str, task: str) -> bool:
        sql = "SELECT 1 FROM tasks WHERE tenant = ? AND id = ? AND fingerprint IN (?, ?)"
        return bool(await self.stores._database.fetch(sql, [tenant, task, PRUNING, PRUNED]))


def _order(recorded: RecordedReceipt) -> tuple[bool, bool, float]:
    """A success is final. A fork only quotes its parent's receipts, so the parent's own word comes first."""
    step = recorded.call.step
    is_quoted = bool(step and step.origin and step.task != recorded.fields["task"])
    return recorded.state == "done", not is_quoted, recorded.call.ended


def _is_behind(seen: Receipt | None, recorded: RecordedReceipt) -> bool:
    """Whether history is newer than the stored receipt."""
    if seen is None:
        return True
    if seen.state not in ("failed", "unknown") or seen.running:
        return False
    call, sent_at = recorded.call, max(seen.sent_at, seen.created_at)
    if call.dispatched is None:
        return seen.state == "failed" and sent_at < call.began - _CLOCK_SECONDS
    if seen.fence == 0:  # It has never been sent.
        return recorded.state != "failed"
    if sent_at > recorded.fields.get("sent_at", call.ended):
        return False
    # As in the protocol, success is news from any attempt.
    fence: int = recorded.fields.get("fence", 1)
    is_settled = fence == seen.fence and (seen.state, recorded.state) == ("unknown", "failed")
    return recorded.state == "done" or fence > seen.fence or is_settled


async def _restore_task(
    client: Client, stores: Stores, tenant: str, recorded: RecordedReceipt, workflow_id: str, workflow: str
) -> None:
    """Receipts are listed, and pruned, by their task's row. Its next claim fills in the request's fingerprint."""
    step, database = recorded.call.step, stores._database
    task = step.task if step else recorded.fields["task"]
    origin = step.origin if step else None
    row = {
        "tenant": tenant,
        "id": task,
        "workflow": workflow,
        "fingerprint": REBUILT,
        "workflow_id": workflow_id,
        "namespace": await namespace_id(client),
        "parent": step.ancestors[-1] if step and step.ancestors else None,
        "origin": origin and origin.model_dump_json(exclude_defaults=True),
        "forked_from": origin and origin.task,
        "created_at": recorded.sent_at,
    }
    await database.fetch(
        f"INSERT INTO tasks ({', '.join(row)}, claimed_at) "
        f"VALUES ({', '.join('?' for _ in row)}, {database.now}) ON CONFLICT DO NOTHING",
        [*row.values()],
    )
