"""Context in Redis, as a chain of immutable deltas that Memory holds too.

A link is its parent's digest followed by a JSON delta, and its own digest is the SHA-256 of that text. So a
reference names exactly one content, writers never conflict, and a turn stores only what it adds.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import redis.asyncio
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from ditto_runtime import Artifact, ContextItem, ContextRef, DittoError, MemoryStore, Message, Value, digest
from ditto_runtime._nodes import Step

from ._memos import Memos
from ._settings import Settings

_NO_PARENT = "0" * 64
_IMAGE_TOKENS = 1500

_READ_CHAIN = """
local links, digest = {}, ARGV[1]
while digest ~= ARGV[2] and #links <= tonumber(ARGV[3]) do
    local link = redis.call('HGET', KEYS[1], digest)
    if not link then return {} end
    links[#links + 1] = link
    digest = string.sub(link, 1, 64)
end
return links
"""


class _Delta(Value):
    remove: tuple[str, ...] = ()
    add: tuple[ContextItem, ...] = ()


def estimate_tokens(message: Message) -> int:
    """Count a token for every four bytes, reading nothing that the message refers to."""
    stored = [part for part in (*message.parts, message.vendor) if isinstance(part, Artifact)]
    size = sum(_IMAGE_TOKENS * 4 if part.media_type.startswith("image/") else part.size for part in stored)
    return -(-(size + len(message.model_dump_json(exclude_defaults=True).encode())) // 4)


class Contexts:
    """Every task's Contexts. An outage raises; only an absent link is a miss."""

    def __init__(self, settings: Settings, memory: MemoryStore) -> None:
        self._settings = settings
        self._memory = memory
        self._client: Any = None

    async def create(
        self, step: Step, scope: str, items: Sequence[ContextItem | Message], *, revision: int = 1
    ) -> ContextRef:
        """Start a chain."""
        added = _identified(items, _NO_PARENT)
        return await self._append(step, scope, revision, _NO_PARENT, _Delta(add=added), _tokens(added))

    async def change(
        self, step: Step, context: ContextRef, remove: Sequence[str], add: Sequence[ContextItem | Message]
    ) -> ContextRef:
        if not remove and not add:
            return context
        delta = _Delta(remove=tuple(remove), add=_identified(add, context.digest))
        if remove or any(isinstance(item, ContextItem) for item in add):
            items = {item.id: item for item in await self.read(step, context)}
            if missing := set(remove) - items.keys():
                raise DittoError("MISSING_ITEM", f"The Context has no item {min(missing)!r} to remove.")
            _apply(items, delta)
            tokens = _tokens(list(items.values()))
        else:  # New messages replace nothing, so the chain need not be read.
            tokens = context.tokens + _tokens(delta.add)
        return await self._append(step, context.scope, context.revision + 1, context.digest, delta, tokens)

    async def read(self, step: Step, context: ContextRef) -> list[ContextItem]:
        with self._redis() as client:
            key = self._key(step, context.scope)
            links = await client.eval(_READ_CHAIN, 1, key, context.digest, _NO_PARENT, context.revision)
        if not _is_chain(links, context.digest):
            links = await self._rebuild(step, context)
        items: dict[str, ContextItem] = {}
        for link in reversed(links):
            _apply(items, _Delta.model_validate_json(link[64:]))
        return list(items.values())

    async def ping(self) -> None:
        with self._redis() as client:
            await client.ping()

    async def close(self) -> None:
        if self._client is not None:
            await self._client.aclose(close_connection_pool=True)

    async def _append(
        self, step: Step, scope: str, revision: int, parent: str, delta: _Delta, tokens: int
    ) -> ContextRef:
        link = parent + delta.model_dump_json(exclude_defaults=True)
        await Memos(self._memory, step).put(f"context/{scope}/{_hash(link)}", link)
        await self._cache(step, scope, [link])
        return ContextRef(scope=scope, revision=revision, digest=_hash(link), tokens=tokens)

    async def _rebuild(self, step: Step, context: ContextRef) -> list[str]:
        memos, links, wanted = Memos(self._memory, step), [], context.digest
        while wanted != _NO_PARENT:
            record = await memos.get(f"context/{context.scope}/{wanted}")
            if record is None:
                raise DittoError(
                    "CONTEXT_NOT_FOUND",
                    f"Neither Redis nor Memory has Context {context.scope!r}. A Context serves only its own task.",
                )
            if not isinstance(record.content, str) or _hash(record.content) != wanted:
                raise DittoError(
                    "INVALID_STATE", f"Memory's copy of Context {context.scope!r} has been altered."
                )
            links.append(record.content)
            wanted = record.content[:64]
        await self._cache(step, context.scope, links)
        return links

    async def _cache(self, step: Step, scope: str, links: Sequence[str]) -> None:
        key = self._key(step, scope)
        with self._redis() as client:
            writes = client.pipeline().hset(key, mapping={_hash(link): link for link in links})
            await writes.expire(key, self._settings.context_ttl_seconds).execute()

    def _key(self, step: Step, scope: str) -> str:
        return self._settings.context_prefix + digest([step.store, step.tenant, step.task, scope])

    @contextmanager
    def _redis(self) -> Iterator[Any]:
        if self._client is None:
            self._client = _connect(self._settings.redis_url)
        try:
            yield self._client
        except redis.AuthenticationError:
            raise DittoError(
                "STATE_STORE_UNAVAILABLE", "Redis refused the password in DITTO_REDIS_URL."
            ) from None
        except (redis.RedisError, OSError) as error:
            message = (
                f"Redis, which holds Context, is unavailable: {error}. Start it, then run the task again."
            )
            raise DittoError("STATE_STORE_UNAVAILABLE", message.replace("..", "."), retryable=True) from None


def _connect(url: str | None) -> Any:
    if url is None:
        raise DittoError("STATE_STORE_UNAVAILABLE", "Context needs Redis. Set DITTO_REDIS_URL on the worker.")
    try:
        pool = redis.asyncio.BlockingConnectionPool.from_url(
            url,
            decode_responses=True,
            encoding_errors="replace",
            socket_timeout=10,
            socket_connect_timeout=3,
            retry=Retry(NoBackoff(), 1),  # Once more at once, for a pooled connection that a restart closed.
        )
    except ValueError:
        raise DittoError("INVALID_SETTINGS", "DITTO_REDIS_URL must be like redis://HOST:6379/0.") from None
    return redis.asyncio.Redis(connection_pool=pool)


def _hash(link: str) -> str:
    return hashlib.sha256(link.encode()).hexdigest()


def _is_chain(links: Sequence[str], head: str) -> bool:
    return [*map(_hash, links), _NO_PARENT] == [head, *(link[:64] for link in links)]


def _tokens(items: Sequence[ContextItem]) -> int:
    return sum(estimate_tokens(item.content) for item in items)


def _apply(items: dict[str, ContextItem], delta: _Delta) -> None:
    for id in delta.remove:
        items.pop(id, None)
    items.update({item.id: item for item in delta.add})


def _identified(given: Sequence[ContextItem | Message], parent: str) -> tuple[ContextItem, ...]:
    """Give each message an ID from its place, so that saying one thing twice keeps both."""
    items = tuple(
        ContextItem(id=digest([parent, index])[:16], content=item) if isinstance(item, Message) else item
        for index, item in enumerate(given)
    )
    if len({item.id for item in items}) < len(items):
        raise DittoError("DUPLICATE_ITEM", "Two Context items have the same ID.")
    return items
