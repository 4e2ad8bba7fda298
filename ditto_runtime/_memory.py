"""Memory records, and the store that keeps them."""

from collections.abc import Sequence
from typing import Annotated, Literal, Protocol

from pydantic import Field, JsonValue

from ._values import Value

Limit = Annotated[int, Field(ge=1, le=10_000)]


class MemoryDraft(Value):
    """A record to write. Writing a key again with equal content and metadata returns the old record."""

    content: JsonValue
    key: Annotated[str, Field(min_length=1, max_length=1024)] | None = None
    metadata: dict[str, JsonValue] = Field(default_factory=dict)


class MemoryRecord(MemoryDraft):
    """A committed record."""

    id: str


class MemoryPatch(Value):
    """A change to one record. A field that is not given stays; `metadata` is replaced whole."""

    id: str
    content: JsonValue = None
    metadata: dict[str, JsonValue] | None = None


class MemoryFilter(Value):
    """Selects records whose key has the prefix and whose metadata holds every given value, type included."""

    key_prefix: str | None = None
    metadata: dict[str, str | int | float | bool | None] = Field(default_factory=dict)


class MemoryQuery(Value):
    """A page of records in a stable order."""

    filter: MemoryFilter = MemoryFilter()
    limit: Limit = 100
    cursor: str | None = None
    order_by: Literal["created", "-created", "key", "-key"] = "created"


class MemoryPage(Value):
    """The last page has no `next_cursor`."""

    items: tuple[MemoryRecord, ...]
    next_cursor: str | None = None


class MemorySearch(Value):
    """The default store matches `query` as a case-blind substring, and has no other strategy or options."""

    query: Annotated[str, Field(min_length=1)]
    filter: MemoryFilter = MemoryFilter()
    limit: Limit = 10
    strategy: str | None = None
    options: dict[str, JsonValue] = Field(default_factory=dict)


class MemoryHit(Value):
    memory: MemoryRecord
    score: Annotated[float, Field(allow_inf_nan=False)] | None = None
    metadata: dict[str, JsonValue] = Field(default_factory=dict)


class MemoryStore(Protocol):
    """Where the MEMORY nodes keep records. Each batch is atomic, and a tenant sees only its own records."""

    async def get(
        self, tenant: str, *, ids: Sequence[str] = (), keys: Sequence[str] = ()
    ) -> list[MemoryRecord]:
        """Return each match once, in the order of `ids` and then `keys`, skipping misses."""

    async def write(
        self, tenant: str, drafts: Sequence[MemoryDraft], *, token: str | None = None
    ) -> list[MemoryRecord]:
        """Commit one record per draft. Other content or metadata under a stored key is `INVALID_INPUT`.

        A retry carries the same `token`, and must not write drafts without a key a second time.
        """

    async def update(self, tenant: str, patches: Sequence[MemoryPatch]) -> list[MemoryRecord]:
        """Apply every patch, or none and raise `NOT_FOUND`."""

    async def delete(self, tenant: str, ids: Sequence[str]) -> list[str]:
        """Return the IDs that this call removed."""

    async def query(self, tenant: str, query: MemoryQuery) -> MemoryPage: ...

    async def search(self, tenant: str, search: MemorySearch) -> list[MemoryHit]: ...
