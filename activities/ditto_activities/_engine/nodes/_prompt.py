"""Turns messages that refer to artifacts into a request for a model."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ditto_runtime import Artifact, Generation, Message, ToolSchema
from ditto_runtime._internal import Part

from .._parts import is_file
from .._services import Services
from ..events._pieces import Embedded
from ..events._publisher import LiveReply
from ..models._messages import ModelReply, ModelRequest
from ._attachments import Attachments


class PromptBuilder:
    """Reads through the worker's cache, since each turn sends again all that the last one sent."""

    def __init__(self, services: Services, tenant: str) -> None:
        self._services, self._tenant = services, tenant

    async def read(self, artifact: Artifact) -> bytes:
        cache, key = self._services.prompt_parts, (self._tenant, artifact.sha256)
        if (data := cache.get(key)) is None:
            data = await self._services.stores.artifacts(self._tenant).get(artifact)
            if len(data) <= cache.maxsize / 4:  # A larger one would push out too many others.
                cache[key] = data
        return data

    async def ask(
        self,
        model: str | None,
        messages: Sequence[Message],
        tools: Sequence[ToolSchema],
        schema: dict[str, Any] | None,
        generation: Generation,
        live: LiveReply,
    ) -> ModelReply:
        texts: list[Embedded] = []
        resolved = [await self._resolve(message, texts) for message in messages]
        resolved, files = await self._services.shared(Attachments).fit(self._tenant, resolved, self.read)
        request = ModelRequest(resolved, tools, schema, generation, files, on_delta=live.add)
        complete = partial(self._services.models.complete, model, step=live.step, on_fallback=live.restart)
        stored = {part.sha256 for message in messages for part in message.parts if isinstance(part, Artifact)}
        sent = [part.sha256 for message in resolved for part in message.parts if isinstance(part, Artifact)]
        embedded = [*texts, *(Embedded(each, files[each], "base64", each in stored) for each in sent)]
        live.reply = await live.exchanges.record(complete, request, embedded)
        return live.reply

    async def _resolve(self, message: Message, texts: list[Embedded]) -> Message:
        """Put stored text in place, and add it to `texts`."""
        if not any(isinstance(part, Artifact) for part in (*message.parts, message.vendor)):
            return message
        parts = tuple([await self._in_place(part, texts) for part in message.parts])
        vendor = message.vendor and await self._in_place(message.vendor, [])  # It is sent in another form.
        return message.model_copy(update={"content": parts, "vendor": vendor})

    async def _in_place(self, part: Part, texts: list[Embedded]) -> Part:
        if isinstance(part, str) or is_file(part):
            return part
        texts.append(Embedded(part.sha256, await self.read(part), "text"))
        return texts[-1].data.decode(errors="replace")
