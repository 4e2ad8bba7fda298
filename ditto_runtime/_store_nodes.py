"""The MEMORY and CONTEXT nodes of a builder."""

from typing import Literal

from . import _nodes as nodes
from ._context import ContextItem, ContextRef, Selection
from ._memory import MemoryDraft, MemoryHit, MemoryPage, MemoryPatch, MemoryQuery, MemoryRecord, MemorySearch
from ._plan import Arg, Many, Plan, Said, as_messages
from ._ref import Ref, lift


class MemoryNodes:
    """`g.memory`: the tenant's lasting records. Their content passes through history, so keep it small."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def get(
        self, id: str, *, ids: Many[str] | None = None, keys: Many[str] | None = None
    ) -> Ref[list[MemoryRecord]]:
        """MEMORY.GET: records in the order asked for, without the misses."""
        return self._plan.node(nodes.MEMORY_GET, id, ids=ids, keys=keys)

    def write(self, id: str, memories: Many[MemoryDraft]) -> Ref[list[MemoryRecord]]:
        """MEMORY.WRITE: commit all of the drafts or none. A retry or a re-run writes nothing twice."""
        return self._plan.node(nodes.MEMORY_WRITE, id, memories=memories)

    def update(self, id: str, memories: Many[MemoryPatch]) -> Ref[list[MemoryRecord]]:
        """MEMORY.UPDATE: apply all of the patches or none."""
        return self._plan.node(nodes.MEMORY_UPDATE, id, memories=memories)

    def delete(self, id: str, ids: Many[str]) -> Ref[list[str]]:
        """MEMORY.DELETE: gives the IDs that this call removed."""
        return self._plan.node(nodes.MEMORY_DELETE, id, ids=ids)

    def query(self, id: str, query: Arg[MemoryQuery]) -> Ref[MemoryPage]:
        """MEMORY.QUERY: one page of the records that match a filter."""
        return self._plan.node(nodes.MEMORY_QUERY, id, query)

    def search(self, id: str, search: Arg[MemorySearch | str]) -> Ref[list[MemoryHit]]:
        """MEMORY.SEARCH: records in the store's order of relevance."""
        request = lift(search).map(
            lambda given: MemorySearch(query=given) if isinstance(given, str) else given
        )
        return self._plan.node(nodes.MEMORY_SEARCH, id, request)


class ContextNodes:
    """`g.context`: transcripts in Redis, which any reader rebuilds from Memory after they expire."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan

    def load(self, id: str, items: Many[Said | ContextItem], *, scope: Arg[str] = "main") -> Ref[ContextRef]:
        """CONTEXT.LOAD: start a Context."""
        loaded = self._plan.node(nodes.CONTEXT_LOAD, id, items=lift(items).map(as_messages), scope=scope)
        return loaded.map(lambda result: result.context)

    def read(self, id: str, context: Arg[ContextRef]) -> Ref[tuple[ContextItem, ...]]:
        """CONTEXT.LOAD: bring a Context's items into the workflow, and so into history."""
        return self._plan.node(nodes.CONTEXT_LOAD, id, context=context, read=True).map(lambda got: got.items)

    def update(
        self, id: str, context: Arg[ContextRef], *, add: Many[Said | ContextItem] = (), remove: Many[str] = ()
    ) -> Ref[ContextRef]:
        """CONTEXT.UPDATE: remove items by ID, then add. An item with a known ID takes that one's place."""
        added = lift(add).map(as_messages)
        return self._plan.node(nodes.CONTEXT_UPDATE, id, context=context, add=added, remove_ids=remove)

    def select(
        self,
        id: str,
        context: Arg[ContextRef],
        *,
        purpose: Arg[Literal["infer", "memory"]] = "infer",
        query: Arg[str | None] = None,
        limit: Arg[int | None] = None,
        max_tokens: Arg[int | None] = None,
    ) -> Ref[Selection]:
        """CONTEXT.SELECT: take the items that best serve `purpose` and `query`, skipping what does not fit.

        A call and its results are taken together or not at all. `context` stays as it is.
        """
        fields = {"purpose": purpose, "query": query, "limit": limit, "max_tokens": max_tokens}
        return self._plan.node(nodes.CONTEXT_SELECT, id, context=context, **fields)

    def compress(
        self,
        id: str,
        context: Arg[ContextRef],
        *,
        max_items: Arg[int | None] = None,
        max_tokens: Arg[int | None] = None,
        target_tokens: Arg[int | None] = None,
    ) -> Ref[ContextRef]:
        """CONTEXT.COMPRESS: fit the limits without a model, or raise `BUDGET_UNSATISFIABLE`.

        It goes on down to `target_tokens` as far as it can without touching the newest turn.
        """
        fields = {"max_items": max_items, "max_tokens": max_tokens, "target_tokens": target_tokens}
        return self._plan.node(nodes.CONTEXT_COMPRESS, id, context=context, **fields)
