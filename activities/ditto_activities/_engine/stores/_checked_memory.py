"""Holds a user's own MemoryStore to the contract, and keeps its raw errors out of history."""

import logging
from collections.abc import Awaitable, Sequence
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from ditto_runtime import (
    DittoError,
    MemoryDraft,
    MemoryHit,
    MemoryPage,
    MemoryPatch,
    MemoryQuery,
    MemoryRecord,
    MemorySearch,
    MemoryStore,
)
from ditto_runtime._internal import explain_invalid, nodes

from .._retries import NoOutage

T = TypeVar("T")

_BUGS = (AssertionError, AttributeError, LookupError, NameError, NotImplementedError, TypeError, ValueError)
"""Anything else may be a driver's own word for an outage."""

_log = logging.getLogger("ditto.memory")


class CheckedMemory:
    def __init__(self, store: MemoryStore) -> None:
        self._store = store

    async def get(
        self, tenant: str, *, ids: Sequence[str] = (), keys: Sequence[str] = ()
    ) -> list[MemoryRecord]:
        return await _checked(self._store.get(tenant, ids=ids, keys=keys), nodes.MEMORY_GET.result)

    async def write(
        self, tenant: str, drafts: Sequence[MemoryDraft], *, token: str | None = None
    ) -> list[MemoryRecord]:
        return await _one_each(self._store.write(tenant, drafts, token=token), len(drafts))

    async def update(self, tenant: str, patches: Sequence[MemoryPatch]) -> list[MemoryRecord]:
        return await _one_each(self._store.update(tenant, patches), len(patches))

    async def delete(self, tenant: str, ids: Sequence[str]) -> list[str]:
        return await _checked(self._store.delete(tenant, ids), nodes.MEMORY_DELETE.result)

    async def query(self, tenant: str, query: MemoryQuery) -> MemoryPage:
        return await _checked(self._store.query(tenant, query), nodes.MEMORY_QUERY.result)

    async def search(self, tenant: str, search: MemorySearch) -> list[MemoryHit]:
        if not hasattr(self._store, "search"):
            raise DittoError("SEARCH_UNAVAILABLE", "This worker's Memory store cannot search.")
        return await _checked(self._store.search(tenant, search), nodes.MEMORY_SEARCH.result)


async def _one_each(pending: Awaitable[Any], count: int) -> list[MemoryRecord]:
    records = await _checked(pending, nodes.MEMORY_GET.result)
    if len(records) != count:
        raise DittoError(
            "INVALID_BACKEND_OUTPUT", f"The Memory store gave {len(records)} records for {count}."
        )
    return records


async def _checked(pending: Awaitable[Any], shape: TypeAdapter[T]) -> T:
    try:
        result = await pending
    except DittoError:
        raise
    except Exception as error:
        _log.warning("The Memory store failed", exc_info=True)
        message = f"The Memory store failed with {type(error).__name__}. The worker's log has the details."
        kind = NoOutage if isinstance(error, _BUGS) else DittoError
        raise kind("MEMORY_BACKEND_ERROR", message, retryable=True) from None
    try:
        return shape.validate_python(result)
    except ValidationError as error:
        raise DittoError(
            "INVALID_BACKEND_OUTPUT", f"The Memory store gave: {explain_invalid(error)}"
        ) from None
