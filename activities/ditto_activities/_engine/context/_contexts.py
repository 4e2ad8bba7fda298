"""Context in Redis, as a chain of immutable deltas that Memory holds too.

A link is its parent's digest followed by a JSON delta, and its own digest is the SHA-256 of that text. So a
reference names exactly one content, writers never conflict, and a turn stores only what it adds.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from cachetools import LRUCache
from pydantic import Field, JsonValue

from ditto_runtime import (
    ContextItem,
    ContextRef,
    DittoError,
    MemoryDraft,
    MemoryStore,
    Message,
    Value,
    digest,
)
from ditto_runtime._internal import Part, Step

from .._settings import Settings
from ..stores._memos import Memos
from ._call_log import with_lines
from ._redis import Hashes

_NO_PARENT = "0" * 64
_PARSED_BYTES = 16 * 2**20
_ITEM_BYTES = 1000
_LINKS_READ_SINGLY = 6


class _Delta(Value):
    remove: tuple[str, ...] = ()
    add: tuple[ContextItem, ...] = ()
    append: dict[str, tuple[Part, ...]] = Field(default_factory=dict)
    """Parts for the end of an item, so that one which keeps growing is not stored again each time."""


@dataclass(frozen=True)
class Link:
    """A revision that may not be saved yet."""

    context: ContextRef
    text: str

    @property
    def name(self) -> str:
        return f"context/{self.context.scope}/{self.context.digest}"


@dataclass(frozen=True)
class _Parsed:
    """A revision's items, so that the next read fetches and parses only the links after it."""

    digest: str = _NO_PARENT
    items: dict[str, ContextItem] = field(default_factory=dict)
    size: int = 0


class Contexts:
    """Every task's Contexts. An outage raises; only an absent link is a miss."""

    def __init__(self, settings: Settings, memory: MemoryStore) -> None:
        self._settings = settings
        self._memory = memory
        self._redis = Hashes(settings.redis_url)
        self._parsed = LRUCache[str, _Parsed](_PARSED_BYTES, getsizeof=lambda parsed: parsed.size)

    async def create(self, step: Step, scope: str, items: Sequence[ContextItem | Message]) -> ContextRef:
        return await self._save(step, self.begin(scope, items))

    async def change(
        self,
        step: Step,
        context: ContextRef,
        remove: Sequence[str],
        add: Sequence[ContextItem | Message],
        append: Mapping[str, tuple[Part, ...]] | None = None,
    ) -> ContextRef:
        if not remove and not add and not append:
            return context
        if not remove and not append and all(isinstance(item, Message) for item in add):
            return await self._save(step, self.extend(context, add))
        delta = _Delta(remove=tuple(remove), add=_identified(add, context.digest), append=dict(append or {}))
        items = {item.id: item for item in await self.read(step, context)}
        if missing := set(remove) - items.keys():
            raise DittoError("MISSING_ITEM", f"The Context has no item {min(missing)!r} to remove.")
        _apply(items, delta)
        return await self._save(step, _link(context, delta, _tokens(items.values())))

    @classmethod
    def begin(cls, scope: str, items: Sequence[ContextItem | Message]) -> Link:
        """Work out a chain's first revision."""
        return cls.extend(ContextRef(scope=scope, revision=0, digest=_NO_PARENT), items)

    @staticmethod
    def extend(context: ContextRef, add: Sequence[ContextItem | Message]) -> Link:
        """Work out the revision with these items, which replace none, at its end."""
        added = _identified(add, context.digest)
        return _link(context, _Delta(add=added), context.tokens + _tokens(added))

    async def save_with(
        self, step: Step, link: Link, name: str, memo: JsonValue, events: Sequence[MemoryDraft] = ()
    ) -> JsonValue:
        """Commit a link together with a memo that refers to it. Return the memo that stands, as `Memos` does."""
        record = await Memos(self._memory, step).put(name, memo, beside={link.name: link.text}, events=events)
        await self._cache(step, link.context.scope, [link.text])
        return record.content

    async def read(self, step: Step, context: ContextRef) -> list[ContextItem]:
        key = self._key(step, context.scope)
        known = self._parsed.get(key) or _Parsed()
        links = await self._links(step, context, known.digest)
        if known.digest == context.digest:
            return list(known.items.values())
        items = {} if links[-1].startswith(_NO_PARENT) else dict(known.items)
        for link in reversed(links):
            _apply(items, _Delta.model_validate_json(link[64:]))
        self._parsed.pop(key, None)
        size = context.tokens * 4 + len(items) * _ITEM_BYTES
        if size <= _PARSED_BYTES / 4:  # A larger one would push out too many others.
            self._parsed[key] = _Parsed(context.digest, items, size)
        return list(items.values())

    async def journal(
        self, step: Step, context: ContextRef, since: ContextRef | None = None
    ) -> list[ContextItem]:
        """Give every item that the Context ever had, as it was first added. `since` is a revision to start after."""
        singly = _LINKS_READ_SINGLY if since else 0
        links = await self._links(step, context, since.digest if since else _NO_PARENT, singly)
        items: dict[str, ContextItem] = {}
        for link in reversed(links[: context.revision - since.revision] if since else links):
            for item in _Delta.model_validate_json(link[64:]).add:
                items.setdefault(item.id, item)
        return list(items.values())

    async def added(self, step: Step, context: ContextRef) -> tuple[ContextItem, ...]:
        """Give the items that this revision added."""
        head, *_ = await self._links(step, context, context.digest)
        return _Delta.model_validate_json(head[64:]).add

    def release(self, step: Step, context: ContextRef) -> None:
        """Free what this process has parsed of a Context that no turn will extend."""
        self._parsed.pop(self._key(step, context.scope), None)

    async def close(self) -> None:
        await self._redis.close()

    async def _save(self, step: Step, link: Link) -> ContextRef:
        await Memos(self._memory, step).put(link.name, link.text)
        await self._cache(step, link.context.scope, [link.text])
        return link.context

    async def _links(
        self, step: Step, context: ContextRef, after: str, singly: int = _LINKS_READ_SINGLY
    ) -> list[str]:
        """Give the chain from its head back to `after`, or to its start. Redis is always asked for the head."""
        key, wanted = self._key(step, context.scope), context.digest
        links: list[str] = []
        rest: dict[str, str] = {}
        while True:
            # A turn adds a link or two to what this process knows. One that knows less fetches them all.
            if len(links) == singly:
                rest = await self._redis.get_all(key)
            link = await self._redis.get(key, wanted) if len(links) < singly else rest.get(wanted)
            if link is None or _hash(link) != wanted:
                return await self._rebuild(step, context)
            links.append(link)
            wanted = link[:64]
            if wanted in (after, _NO_PARENT) or after == context.digest:
                return links

    async def _rebuild(self, step: Step, context: ContextRef) -> list[str]:
        links, wanted = [], context.digest
        found: dict[str, JsonValue] = {}
        async for record in Memos(self._memory, step).newest(f"context/{context.scope}/"):
            found[str(record.key)[-64:]] = record.content
            while wanted in found:
                if not isinstance(link := found[wanted], str) or _hash(link) != wanted:
                    raise DittoError(
                        "INVALID_STATE", f"Memory's copy of Context {context.scope!r} has been altered."
                    )
                links.append(link)
                wanted = link[:64]
            if wanted == _NO_PARENT:
                await self._cache(step, context.scope, links)
                return links
        raise DittoError(
            "CONTEXT_NOT_FOUND",
            f"Neither Redis nor Memory has Context {context.scope!r}. A Context serves only its own task.",
        )

    async def _cache(self, step: Step, scope: str, links: Sequence[str]) -> None:
        by_hash = {_hash(link): link for link in links}
        await self._redis.put(self._key(step, scope), by_hash, self._settings.context_ttl_seconds)

    def _key(self, step: Step, scope: str) -> str:
        return self._settings.context_prefix + digest([step.store, step.tenant, step.task, scope])


def _hash(link: str) -> str:
    return hashlib.sha256(link.encode()).hexdigest()


def _link(parent: ContextRef, delta: _Delta, tokens: int) -> Link:
    text = parent.digest + delta.model_dump_json(exclude_defaults=True)
    return Link(
        ContextRef(scope=parent.scope, revision=parent.revision + 1, digest=_hash(text), tokens=tokens), text
    )


def _tokens(items: Iterable[ContextItem]) -> int:
    return sum(item.content._tokens for item in items)


def _apply(items: dict[str, ContextItem], delta: _Delta) -> None:
    for id in delta.remove:
        items.pop(id, None)
    items.update({item.id: item for item in delta.add})
    for id, parts in delta.append.items():
        items[id] = with_lines(items[id], parts)


def _identified(given: Sequence[ContextItem | Message], parent: str) -> tuple[ContextItem, ...]:
    """Give each message an ID from its place, so that saying one thing twice keeps both."""
    items = tuple(
        ContextItem(id=digest([parent, index])[:16], content=item) if isinstance(item, Message) else item
        for index, item in enumerate(given)
    )
    if len({item.id for item in items}) < len(items):
        raise DittoError("DUPLICATE_ITEM", "Two Context items have the same ID.")
    return items
