"""The MEMORY nodes. An empty list skips the store."""

from ditto_runtime import MemoryHit, MemoryPage, MemoryQuery, MemoryRecord, MemorySearch
from ditto_runtime._nodes import DeleteRequest, GetRequest, Step, UpdateRequest, WriteRequest

from .._services import Services
from ..stores._memos import engine_tenant


async def get(services: Services, step: Step, request: GetRequest) -> list[MemoryRecord]:
    if not request.ids and not request.keys:
        return []
    return await services.stores.memory.get(step.tenant, ids=request.ids or (), keys=request.keys or ())


async def write(services: Services, step: Step, request: WriteRequest) -> list[MemoryRecord]:
    if not request.memories:
        return []
    return await services.stores.memory.write(step.tenant, request.memories, token=f"{step.task}/{step.path}")


async def update(services: Services, step: Step, request: UpdateRequest) -> list[MemoryRecord]:
    return await services.stores.memory.update(step.tenant, request.memories) if request.memories else []


async def delete(services: Services, step: Step, request: DeleteRequest) -> list[str]:
    tenant = engine_tenant(step.tenant) if request.engine else step.tenant
    return await services.stores.memory.delete(tenant, request.ids) if request.ids else []


async def query(services: Services, step: Step, request: MemoryQuery) -> MemoryPage:
    return await services.stores.memory.query(step.tenant, request)


async def search(services: Services, step: Step, request: MemorySearch) -> list[MemoryHit]:
    return await services.stores.memory.search(step.tenant, request)
