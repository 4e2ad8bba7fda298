"""Removes what finished tasks have left in the stores."""

import re
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCStatusCode

from ditto_runtime import MemoryFilter, MemoryQuery, MemoryRecord
from ditto_runtime._internal import ignoring, workflow_id

from .._namespaces import namespace_id
from ..stores._bundle import Stores
from ..stores._claims import PRUNED, PRUNING
from ..stores._memos import all_records, engine_tenant
from ..stores._origins import parse_origin
from ._prune_activities import ELSEWHERE, GONE, IN_DOUBT, IS_PLAIN, RUNNING, ActivityPruner
from ._sweep import Unreadable, history_texts, unnamed

_PAGE = 1000


@dataclass
class Pruned:
    """What was removed for one tenant, or would be. `kept` says why each old task was spared."""

    tenant: str
    tasks: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    memories: int = 0
    artifacts: int = 0
    artifact_bytes: int = 0
    artifacts_kept: str | None = None
    """Why no artifact was removed, if something that could name one was unreadable."""


class _Task(NamedTuple):
    id: str
    workflow_id: str
    namespace: str
    fingerprint: str
    created_at: float
    claimed_at: float
    parent: str | None
    origin: str | None


async def prune(
    client: Client, stores: Stores, older_than: timedelta, *, tenant: str | None = None, dry_run: bool = False
) -> list[Pruned]:
    """Remove the data of tasks that ended more than `older_than` ago, for one tenant or all.

    A pruned task's ID and the bare fact of each of its effects stay, so that none can happen again.
    """
    tenants = await stores._database.fetch(
        "SELECT tenant FROM tasks UNION SELECT tenant FROM receipts ORDER BY tenant"
    )
    cutoff, namespace = time.time() - older_than.total_seconds(), await namespace_id(client)
    names = [tenant] if tenant else [name for (name,) in tenants]
    return [await _Pruner(client, namespace, stores, Pruned(name), cutoff, dry_run).run() for name in names]


@dataclass
class _Pruner:
    client: Client
    namespace: str
    stores: Stores
    done: Pruned
    cutoff: float
    dry_run: bool
    live: list[_Task] = field(default_factory=list)
    staying: list[_Task] = field(default_factory=list)
    forks: dict[str, str] = field(default_factory=dict)
    """By task, a fork of it that stays."""

    async def run(self) -> Pruned:
        rows = await self.stores._database.fetch(
            f"SELECT {', '.join(_Task._fields)} FROM tasks WHERE tenant = ? AND fingerprint <> ? ORDER BY created_at",
            [self.done.tenant, PRUNED],
        )
        roots: dict[str | None, str] = {}
        trees: dict[str, list[_Task]] = {}
        for task in (_Task(*row) for row in rows):  # A parent comes before its children.
            roots[task.id] = roots.get(task.parent, task.id)
            trees.setdefault(roots[task.id], []).append(task)
        for tree in reversed(trees.values()):  # A fork is decided before its parent.
            await self._prune(tree)
        gone = set(self.done.tasks)
        self.done.tasks = [task.id for tree in trees.values() for task in tree if task.id in gone]
        await self._sweep()
        await self._prune_activities()
        return self.done

    async def _prune_activities(self) -> None:
        """Workflows with plain activities are listed among the tasks, by their workflow IDs."""
        done = self.done
        pruner = ActivityPruner(
            self.client, self.namespace, self.stores._database, done.tenant, self.cutoff, self.dry_run
        )
        outcomes = [each async for each in pruner.run()]
        done.kept |= {id: reason for id, reason in outcomes if reason}
        done.tasks = list(dict.fromkeys([*done.tasks, *(id for id, reason in outcomes if not reason)]))

    async def _prune(self, tree: list[_Task]) -> None:
        """A tree goes whole or stays, since a re-run of its root goes through every child."""
        ended = [task.fingerprint == PRUNING or await self._has_ended(task) for task in tree]
        fork = self.forks.get(tree[0].id)
        is_due = all(ended) and fork is None
        for task, has_ended in zip(tree, ended, strict=True):
            if task.fingerprint == PRUNING or (is_due and await self._bar(task)):
                await self._remove(task)
                continue
            if has_ended and not is_due:
                self.done.kept[task.id] = (
                    f"its fork {fork} is kept" if fork else "another task of its tree is kept"
                )
            if (origin := parse_origin(task.origin)) and origin.effects != "rehearse":
                self.forks[origin.task] = origin.root
            is_due = False
            self.staying.append(task)

    async def _has_ended(self, task: _Task) -> bool:
        """Say whether a task ended before the cutoff, and leaves nothing open."""
        if task.created_at >= self.cutoff:
            return False
        ended = task.claimed_at  # The last start stands in for an end that Temporal has forgotten.
        reason, ours = None, bool(task.namespace) and task.namespace == self.namespace
        with ignoring(RPCStatusCode.NOT_FOUND):
            run = await self.client.get_workflow_handle(task.workflow_id).describe()
            if run.close_time is None or run.status == WorkflowExecutionStatus.CONTINUED_AS_NEW:
                reason = RUNNING
            else:
                ended, ours = max(ended, run.close_time.timestamp()), ours or not task.namespace
        if not ours:
            reason = reason or ELSEWHERE
        if reason:
            self.live.append(task)
        elif ended >= self.cutoff:
            return False
        elif await self._is_in_doubt(task):
            reason = IN_DOUBT
        if reason:
            self.done.kept[task.id] = reason
        return reason is None

    async def _is_in_doubt(self, task: _Task) -> bool:
        receipts = await self.stores.receipts(self.done.tenant).of_task(task.id)
        return any(receipt.state in ("claimed", "unknown") for receipt in receipts)

    async def _bar(self, task: _Task) -> bool:
        """Stop the task from running again, unless it has just been claimed anew."""
        return self.dry_run or bool(
            await self.stores._database.fetch(
                "UPDATE tasks SET fingerprint = ? WHERE tenant = ? AND id = ? AND claimed_at = ? RETURNING id",
                [PRUNING, self.done.tenant, task.id, task.claimed_at],
            )
        )

    async def _remove(self, task: _Task) -> None:
        tenant, database = self.done.tenant, self.stores._database
        self.done.tasks.append(task.id)
        for owner in (tenant, engine_tenant(tenant)):
            ids = [record.id async for record in self._memories(owner, f"ditto/{task.id}/")]
            self.done.memories += len(ids)
            for start in () if self.dry_run else range(0, len(ids), _PAGE):
                await self.stores.memory.delete(owner, ids[start : start + _PAGE])
        if self.dry_run:
            return
        # A workflow with plain activities may have the same ID.
        of_task, own = [tenant, task.id], f"tenant = ? AND task = ? AND NOT {IS_PLAIN}"
        await database.fetch(f"DELETE FROM receipts WHERE {own} AND fence = 0", of_task)
        await database.fetch("DELETE FROM ditto_used_keys WHERE tenant = ? AND task = ?", of_task)
        await database.fetch("DELETE FROM ditto_notices WHERE tenant = ? AND task = ?", of_task)
        await self.stores._ledger.forget(tenant, task.id)
        # A receipt under a business key answers for other tasks too, so it stays whole.
        await database.fetch(
            "UPDATE receipts SET arguments = 'null', approvals = '[]', result = ?, note = 'Pruned.' "
            f"WHERE {own} AND substr(key, 1, 1) <> '@'",
            [GONE.model_dump_json(exclude_defaults=True), *of_task],
        )
        await database.fetch(
            "UPDATE tasks SET fingerprint = ?, origin = NULL, request = NULL WHERE tenant = ? AND id = ?",
            [PRUNED, *of_task],
        )

    async def _sweep(self) -> None:
        tenant, store = self.done.tenant, self.stores._artifacts
        # A live task may hold what it has stored where no scan can see it.
        horizon = min([self.cutoff, *(task.created_at for task in self.live)])
        try:
            unused = await unnamed(self.stores, tenant, self._roots(), horizon)
        except Unreadable as error:
            self.done.artifacts_kept = str(error)
            return
        for blob in unused:
            if self.dry_run or await store.delete(tenant, blob.sha256, older_than=horizon):
                self.done.artifacts += 1
                self.done.artifact_bytes += blob.size

    async def _roots(self) -> AsyncIterator[bytes]:
        """Yield all that stays and could name an artifact. A dry run has removed nothing, so it is skipped here."""
        tenant, gone = self.done.tenant, set(self.done.tasks)
        for owner in (tenant, engine_tenant(tenant)):
            async for record in self._memories(owner, None):
                task = re.match(r"ditto/([^/]+)/", record.key or "")
                if not (task and task[1] in gone):
                    yield record.model_dump_json().encode()
        sql = "SELECT task, key, fence, arguments, result FROM receipts WHERE tenant = ? AND key > ? ORDER BY key"
        key = ""
        while rows := await self.stores._database.fetch(f"{sql} LIMIT {_PAGE}", [tenant, key]):
            for task_id, key, fence, *texts in rows:
                if task_id not in gone or (key.startswith("@") and fence):
                    yield str(texts).encode()
        sql, id = "SELECT id, origin, request FROM tasks WHERE tenant = ? AND id > ? ORDER BY id", ""
        while rows := await self.stores._database.fetch(f"{sql} LIMIT {_PAGE}", [tenant, id]):
            for id, *texts in rows:
                if id not in gone:
                    yield str(texts).encode()
        for id, reason in self.done.kept.items():
            if reason == ELSEWHERE:
                raise Unreadable(f"the history of {id} is in another Temporal namespace")
        workflows = {task.workflow_id for task in self.staying}
        # Running Graphs, and tasks that no worker has claimed yet, have no row.
        for prefix in (workflow_id(tenant, ""), f"ditto-graph/{tenant}/"):
            query = f"WorkflowId STARTS_WITH '{prefix}' AND ExecutionStatus = 'Running'"
            workflows |= {run.id async for run in self.client.list_workflows(query)}
        for id in workflows:
            async for text in history_texts(self.client, id):
                yield text

    def _memories(self, owner: str, prefix: str | None) -> AsyncIterator[MemoryRecord]:
        query = MemoryQuery(filter=MemoryFilter(key_prefix=prefix), limit=_PAGE, order_by="key")
        return all_records(self.stores.memory, owner, query)
