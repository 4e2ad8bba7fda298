"""The CONTEXT nodes."""

from ditto_runtime import ContextRef, Selection
from ditto_runtime._nodes import ChangeRequest, CompressRequest, Loaded, LoadRequest, SelectRequest, Step

from .._parts import is_image, read_text
from .._services import Services
from ..context import _compaction


async def load(services: Services, step: Step, request: LoadRequest) -> Loaded:
    if request.context is None:
        return Loaded(context=await services.contexts.create(step, request.scope, request.items))
    return Loaded(context=request.context, items=tuple(await services.contexts.read(step, request.context)))


async def update(services: Services, step: Step, request: ChangeRequest) -> ContextRef:
    return await services.contexts.change(step, request.context, request.remove_ids, request.add)


async def select(services: Services, step: Step, request: SelectRequest) -> Selection:
    items, artifacts = (
        await services.contexts.read(step, request.context),
        services.stores.artifacts(step.tenant),
    )
    texts = {
        item.id: " ".join(
            [await read_text(part, artifacts) for part in item.content.parts if not is_image(part)]
        )
        for item in (items if request.query else ())
    }
    chosen = _compaction.select(
        items,
        request.purpose,
        query=request.query or "",
        texts=texts,
        limit=request.limit,
        max_tokens=request.max_tokens,
    )
    ids = dict.fromkeys(item.id for item in chosen)
    context = await services.contexts.change(
        step, request.context, [item.id for item in items if item.id not in ids], ()
    )
    return Selection(purpose=request.purpose, context=context, selected_item_ids=tuple(ids))


async def compress(services: Services, step: Step, request: CompressRequest) -> ContextRef:
    before = {item.id: item for item in await services.contexts.read(step, request.context)}
    kept = _compaction.compress(
        list(before.values()),
        max_items=request.max_items,
        max_tokens=request.max_tokens,
        target_tokens=request.target_tokens,
    )
    markers = [item for item in kept if before.pop(item.id) is not item]
    return await services.contexts.change(step, request.context, list(before), markers)
