"""The engine's own records in Memory: what a step has already been told, for a re-run to find."""

from pydantic import JsonValue

from ditto_runtime import DittoError, MemoryDraft, MemoryRecord, MemoryStore
from ditto_runtime._nodes import Step


def engine_tenant(tenant: str) -> str:
    """Name the part of Memory that a tenant's own queries do not see. No tenant's name has a dot."""
    return f"{tenant}.engine"


class Memos:
    """One task's records. The first writer of a name wins."""

    def __init__(self, memory: MemoryStore, step: Step) -> None:
        self._memory = memory
        self._tenant = engine_tenant(step.tenant)
        self._prefix = f"ditto/{step.task}/"

    async def get(self, name: str) -> MemoryRecord | None:
        return next(iter(await self._memory.get(self._tenant, keys=[self._prefix + name])), None)

    async def put(self, name: str, content: JsonValue) -> MemoryRecord:
        """Return the record that stands under `name` afterwards, which may be another attempt's."""
        try:
            [record] = await self._memory.write(
                self._tenant, [MemoryDraft(key=self._prefix + name, content=content)]
            )
        except DittoError as error:
            earlier = await self.get(name) if error.code == "INVALID_INPUT" else None
            if earlier is None:
                raise
            return earlier
        return record
