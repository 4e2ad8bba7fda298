"""CONTEXT.LOAD and CONTEXT.UPDATE."""

from ditto_runtime import ContextRef
from ditto_runtime._nodes import ChangeRequest, Loaded, LoadRequest, Step

from .._services import Services


async def load(services: Services, step: Step, request: LoadRequest) -> Loaded:
    if request.context is None:
        return Loaded(context=await services.contexts.create(step, request.scope, request.items))
    return Loaded(context=request.context, items=tuple(await services.contexts.read(step, request.context)))


async def update(services: Services, step: Step, request: ChangeRequest) -> ContextRef:
    return await services.contexts.change(step, request.context, request.remove_ids, request.add)
