"""The MEMORY nodes. An empty list skips the store."""

from ditto_runtime import MemoryHit, MemoryPage, MemoryQuery, MemoryRecord, MemorySearch, digest
from ditto_runtime._internal import Step, nodes

from .._services import Services
from ..stores._memos import Memos, engine_tenant


async def get(services: Services, step: Step, request: nodes.GetRequest) -> list[MemoryRecord]:
    if not request.ids and not request.keys:
        return []
    return await services.stores.memory.get(step.tenant, ids=request.ids or (), keys=request.keys or ())


async def write(services: Services, step: Step, request: nodes.WriteRequest) -> list[MemoryRecord]:
    if not request.memories:
        return []
    token = f"{step.task}/{step.path}"
    if any(draft.key is None for draft in request.memories) and (
        occasion := await occasion_of(services, step)
    ):
        token += f"@{occasion}"
    return await services.stores.memory.write(step.tenant, request.memories, token=token)


async def update(services: Services, step: Step, request: nodes.UpdateRequest) -> list[MemoryRecord]:
    """Apply the patches once. Applied again by a re-run, they would undo what others have written since."""
    if not request.memories:
        return []
    stores = services.stores
    patches = request.model_dump(mode="json", exclude_unset=True)
    occasion = await occasion_of(services, step)
    memos, name = Memos(stores.memory, step), f"update/{step.path}/{digest([patches, occasion])[:32]}"
    if (record := await memos.get(name)) is None:
        updated = await stores.memory.update(step.tenant, request.memories)
        record = await memos.put(name, nodes.MEMORY_UPDATE.result.dump_python(updated, mode="json"))
    return nodes.MEMORY_UPDATE.result.validate_python(record.content)


async def delete(services: Services, step: Step, request: nodes.DeleteRequest) -> list[str]:
    tenant = engine_tenant(step.tenant) if request.engine else step.tenant
    return await services.stores.memory.delete(tenant, request.ids) if request.ids else []


async def query(services: Services, step: Step, request: MemoryQuery) -> MemoryPage:
    return await services.stores.memory.query(step.tenant, request)


async def search(services: Services, step: Step, request: MemorySearch) -> list[MemoryHit]:
    return await services.stores.memory.search(step.tenant, request)


async def occasion_of(services: Services, step: Step) -> int:
    """Under a key that the task used before it continued as new, an equal change is meant anew."""
    return step.generation if await services.stores._used_keys.has(step) else 0
