"""The CONTEXT nodes."""

from ditto_runtime import Artifacts, ContextItem, ContextRef, Selection
from ditto_runtime._internal import Step, nodes

from .._parts import is_file, read_text
from .._services import Services
from ..context import _call_log, _compaction


async def load(services: Services, step: Step, request: nodes.LoadRequest) -> nodes.Loaded:
    if request.context is None:
        return nodes.Loaded(context=await services.contexts.create(step, request.scope, request.items))
    return nodes.Loaded(
        context=request.context, items=tuple(await services.contexts.read(step, request.context))
    )


async def update(services: Services, step: Step, request: nodes.ChangeRequest) -> ContextRef:
    return await services.contexts.change(step, request.context, request.remove_ids, request.add)


async def select(services: Services, step: Step, request: nodes.SelectRequest) -> Selection:
    items = await services.contexts.read(step, request.context)
    artifacts = services.stores.artifacts(step.tenant)
    texts = {item.id: await _text(item, artifacts) for item in (items if request.query else ())}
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


async def compress(services: Services, step: Step, request: nodes.CompressRequest) -> ContextRef:
    before = {item.id: item for item in await services.contexts.read(step, request.context)}
    tools = services.tools.offered([item.content.name or "" for item in before.values()])
    reads = {tool.name for tool in tools if tool.effect == "read"}
    others = {tool.name for tool in tools} - reads
    artifacts = services.stores.artifacts(step.tenant)
    kept = _compaction.compress(
        list(before.values()),
        max_items=request.max_items,
        max_tokens=request.max_tokens,
        target_tokens=request.target_tokens,
        effects={
            id: await _text(item, artifacts)
            for id, item in before.items()
            if _compaction.may_be_effect(item, reads, others)
        },
    )
    replaced, appended = [], {}
    for item in kept:
        old = before.pop(item.id)
        if old is item:
            continue
        if old.source == _call_log.SOURCE:
            appended[item.id] = item.content.parts[len(old.content.parts) :]
        else:
            replaced.append(item)
    return await services.contexts.change(step, request.context, list(before), replaced, appended)


async def _text(item: ContextItem, artifacts: Artifacts) -> str:
    return " ".join([await read_text(part, artifacts) for part in item.content.parts if not is_file(part)])
