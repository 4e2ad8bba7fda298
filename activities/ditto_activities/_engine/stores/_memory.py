"""The default Memory store, on SQLite or PostgreSQL."""

import hashlib
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from itertools import islice
from typing import NamedTuple, TypeVar

from ditto_runtime import (
    DittoError,
    MemoryDraft,
    MemoryFilter,
    MemoryHit,
    MemoryPage,
    MemoryPatch,
    MemoryQuery,
    MemoryRecord,
    MemorySearch,
)

from . import _records as records
from ._database import Database, Row, Transaction
from ._records import COLUMNS

T = TypeVar("T")

_ROWS_PER_STATEMENT = 500
_ID = re.compile("[0-9a-f]{32}")


class _NewRow(NamedTuple):
    id: str
    key: str | None
    content: str
    metadata: str
    slot: bytes


class SqlMemory:
    """A `MemoryStore`. Keys sort by code point, after the records that have none, and cannot hold NUL."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(
        self, tenant: str, *, ids: Sequence[str] = (), keys: Sequence[str] = ()
    ) -> list[MemoryRecord]:
        slots = [records.key_slot(key) for key in keys if "\0" not in key]
        rows = [
            *(await _select(self._database.by_key, tenant, "id", _possible(ids))).values(),
            *(await _select(self._database.by_key, tenant, "slot", slots)).values(),
        ]
        return [records.to_record(row) for row in {row[0]: row for row in rows}.values()]

    async def write(
        self, tenant: str, drafts: Sequence[MemoryDraft], *, token: str | None = None
    ) -> list[MemoryRecord]:
        """A `token` fixes the IDs of drafts without a key, so a retry finds them unless they were deleted."""
        rows = [_new_row(tenant, draft, token, index) for index, draft in enumerate(drafts)]
        async with self._atomic(tenant, len(rows)) as transaction:
            stored = await self._insert(transaction, tenant, rows)
            written = [records.to_record(stored[row.slot]) for row in rows]
            for draft, row, record in zip(drafts, rows, written, strict=True):
                if record.id != row.id and not records.same(
                    (draft.content, draft.metadata), (record.content, record.metadata)
                ):
                    raise DittoError(
                        "INVALID_INPUT",
                        f"The key {draft.key!r} already holds other content or metadata. "
                        "Update that record, or use another key.",
                    )
        return written

    async def write_new(self, drafts: Sequence[tuple[str, MemoryDraft]]) -> MemoryRecord | None:
        """Write a few drafts, each for its tenant, in one statement that takes no tenant's lock. Give the first.

        None means that nothing was written, as when a key is taken. `write` then finds out why.
        """
        try:
            rows = [(tenant, *_new_row(tenant, draft, None, 0)) for tenant, draft in drafts]
            await self._database.fetch(self._inserting(len(rows)), [value for row in rows for value in row])
        except DittoError as error:
            if error.non_retryable:
                return None
            raise
        return records.to_record(rows[0][1:])

    def _inserting(self, rows: int) -> str:
        values = ", ".join([f"(?, ?, ?, ?, ?, ?, {self._database.now})"] * rows)
        return f"INSERT INTO memories (tenant, {COLUMNS}, slot, created_at) VALUES {values}"

    async def _insert(self, transaction: Transaction, tenant: str, rows: list[_NewRow]) -> dict[object, Row]:
        """Fill the free slots, and return what each row's slot now holds."""
        stored: dict[object, Row] = {}
        first: dict[bytes, _NewRow] = {}
        for row in rows:
            first.setdefault(row.slot, row)
        # Another round is needed only if a row that blocked the insert is deleted before it is read.
        while pending := [row for row in first.values() if row.slot not in stored]:
            for chunk in _chunks(pending):
                inserted = await transaction.fetch(
                    f"{self._inserting(len(chunk))} ON CONFLICT DO NOTHING RETURNING slot",
                    [value for row in chunk for value in (tenant, *row)],
                )
                stored.update((slot, first[slot]) for (slot,) in inserted)
            taken = [row.slot for row in pending if row.slot not in stored]
            stored.update(await _select(transaction, tenant, "slot", taken))
        return stored

    async def update(self, tenant: str, patches: Sequence[MemoryPatch]) -> list[MemoryRecord]:
        changes = _changes(patches)
        updated: dict[str, Row] = {}
        async with self._atomic(tenant, len(patches)) as transaction:
            for chunk in _chunks(_possible(list(changes))):
                values = ", ".join(["(?, ?, ?)"] * len(chunk))
                rows = await transaction.fetch(
                    "UPDATE memories SET content = COALESCE(patch.column2, content), "
                    f"metadata = COALESCE(patch.column3, metadata) FROM (VALUES {values}) AS patch "
                    f"WHERE tenant = ? AND id = patch.column1 AND id IN ({_marks(chunk)}) "
                    f"RETURNING {COLUMNS}",
                    [*(value for id in chunk for value in (id, *changes[id])), tenant, *chunk],
                )
                updated.update((row[0], row) for row in rows)
            if missing := [id for id in changes if id not in updated]:
                raise DittoError(
                    "NOT_FOUND", f"No record has the ID {missing[0][:80]!r}. Nothing was updated."
                )
        return [records.to_record(updated[id]) for id in changes]

    async def delete(self, tenant: str, ids: Sequence[str]) -> list[str]:
        wanted = _possible(ids)
        removed: set[str] = set()
        async with self._atomic(tenant, len(wanted)) as transaction:
            for chunk in _chunks(wanted):
                rows = await transaction.fetch(
                    f"DELETE FROM memories WHERE tenant = ? AND id IN ({_marks(chunk)}) RETURNING id",
                    [tenant, *chunk],
                )
                removed.update(id for (id,) in rows)
        return [id for id in wanted if id in removed]

    async def query(self, tenant: str, query: MemoryQuery) -> MemoryPage:
        after = None if query.cursor is None else records.from_cursor(query.order_by, query.cursor)
        found = await self._find(tenant, query.filter, query.order_by, after, query.limit + 1)
        page = found[: query.limit]
        cursor = records.to_cursor(query.order_by, page[-1][1]) if len(found) > len(page) else None
        return MemoryPage(items=tuple(record for record, _ in page), next_cursor=cursor)

    async def search(self, tenant: str, search: MemorySearch) -> list[MemoryHit]:
        """Read the records that pass the filter, oldest first, until enough of their contents match."""
        if search.strategy is not None or search.options:
            raise DittoError(
                "SEARCH_UNAVAILABLE",
                "The SQL Memory store only matches substrings. Leave out strategy and options, "
                "or give the worker a MemoryStore that supports them.",
            )
        found = await self._find(tenant, search.filter, "created", None, search.limit, search.query)
        return [MemoryHit(memory=record) for record, _ in found]

    async def newest(
        self, tenant: str, text: str, filter: MemoryFilter, count: int, *, outside: str | None = None
    ) -> list[MemoryRecord]:
        """Search as `search` does, but from the newest record back, and past the keys that start with `outside`."""
        found = await self._find(tenant, filter, "-created", None, count, text, outside)
        return [record for record, _ in found]

    async def _find(
        self,
        tenant: str,
        filter: MemoryFilter,
        order: str,
        after: int | bytes | None,
        count: int,
        text: str | None = None,
        outside: str | None = None,
    ) -> list[tuple[MemoryRecord, int | bytes]]:
        """Return the first `count` matches past a position, each with its own position."""
        # SQLite folds only ASCII and PostgreSQL folds by locale, so `text` is matched here.
        folded = None if text is None else records.fold(text)
        found: list[tuple[MemoryRecord, int | bytes]] = []
        size = count
        while True:
            rows = await self._database.fetch(*_scan(tenant, filter, order, after, size, outside))
            for row in rows:
                record, after = records.to_record(row), row[-1]
                if records.holds(record.metadata, filter.metadata) and (
                    folded is None or records.mentions(record.content, folded)
                ):
                    found.append((record, row[-1]))
                    if len(found) == count:
                        return found
            if len(rows) < size:
                return found
            size = min(size * 4, 2000)

    def _atomic(self, tenant: str, rows: int) -> AbstractAsyncContextManager[Transaction]:
        if rows <= 1:  # One statement needs no transaction.
            return nullcontext(self._database)
        # A tenant's batches take turns, since two that lock the same rows in different orders deadlock.
        return self._database.transaction(lock=f"ditto memory {tenant}")


def _new_row(tenant: str, draft: MemoryDraft, token: str | None, index: int) -> _NewRow:
    content, metadata = records.to_json(draft.content), records.to_json(draft.metadata)
    if draft.key is not None:
        if "\0" in draft.key:
            raise DittoError("INVALID_INPUT", f"The key {draft.key!r} holds a NUL character. Remove it.")
        return _NewRow(uuid.uuid4().hex, draft.key, content, metadata, records.key_slot(draft.key))
    if token is None:
        id = uuid.uuid4().hex
    else:
        identity = records.to_json([tenant, token, index, draft.content, draft.metadata], sort_keys=True)
        id = hashlib.sha256(identity.encode()).hexdigest()[:32]
    return _NewRow(id, None, content, metadata, records.keyless_slot(id))


def _changes(patches: Sequence[MemoryPatch]) -> dict[str, tuple[str | None, str | None]]:
    """Map each ID to its new content and metadata as JSON, with None for what stays."""
    changes: dict[str, tuple[str | None, str | None]] = {}
    for patch in patches:
        content = records.to_json(patch.content) if "content" in patch.model_fields_set else None
        metadata = None if patch.metadata is None else records.to_json(patch.metadata)
        if patch.id in changes:
            raise DittoError("INVALID_INPUT", f"Two patches name {patch.id[:80]!r}. Merge them into one.")
        if content is None and metadata is None:
            raise DittoError("INVALID_INPUT", f"The patch for {patch.id[:80]!r} needs content or metadata.")
        changes[patch.id] = (content, metadata)
    return changes


def _scan(
    tenant: str, filter: MemoryFilter, order: str, after: int | bytes | None, size: int, outside: str | None
) -> tuple[str, list[object]]:
    """Write the statement for the next `size` candidates. Each row ends with its position."""
    clauses, params = ["tenant = ?"], list[object]((tenant,))
    position = "slot" if order.endswith("key") else "seq"
    if filter.key_prefix is not None:
        clause, bounds = records.prefix_clause(filter.key_prefix)
        clauses.append(clause)
        params += bounds
        if position == "seq":
            # Otherwise the planner saves a sort by walking all of the tenant's records in order.
            position = "seq + 0"
    if outside is not None:
        clause, bounds = records.prefix_clause(outside)
        clauses.append(f"NOT ({clause})")
        params += bounds
    # A match has the text `"name":value` in its metadata. That narrows the scan; the caller's test is exact.
    for name, value in islice(filter.metadata.items(), 8):
        clauses.append("replace(metadata, ?, '') <> metadata")
        params.append(records.to_json({name: value})[1:-1])
    beyond, direction = ("<", "DESC") if order.startswith("-") else (">", "ASC")
    if after is not None:
        clauses.append(f"{position} {beyond} ?")
        params.append(after)
    where = " AND ".join(clauses)
    return (
        f"SELECT {COLUMNS}, {position} FROM memories WHERE {where} ORDER BY {position} {direction} LIMIT ?",
        [*params, size],
    )


async def _select(
    source: Transaction, tenant: str, column: str, wanted: Sequence[object]
) -> dict[object, Row]:
    """Map each wanted value of a unique column to its row, in the order given, skipping misses."""
    found: dict[object, Row] = {}
    for chunk in _chunks(wanted):
        sql = f"SELECT {COLUMNS}, {column} FROM memories WHERE tenant = ? AND {column} IN ({_marks(chunk)})"
        found.update((row[-1], row) for row in await source.fetch(sql, [tenant, *chunk]))
    return {value: found[value] for value in wanted if value in found}


def _possible(ids: Sequence[str]) -> list[str]:
    """Drop repeats, and text that this store never gave out as an ID."""
    return [id for id in dict.fromkeys(ids) if _ID.fullmatch(id)]


def _chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    for start in range(0, len(items), _ROWS_PER_STATEMENT):
        yield items[start : start + _ROWS_PER_STATEMENT]


def _marks(items: Sequence[object]) -> str:
    return ", ".join("?" * len(items))
