"""INTERACTION.OBSERVE and INTERACTION.OUTPUT."""

from ditto_runtime import Delivery, DeliveryReceipt, DittoError, MemoryDraft, Message
from ditto_runtime._messages import Part
from ditto_runtime._nodes import ObserveRequest, Step

from .._parts import by_reference, is_image, read_text
from .._services import Services


async def observe(services: Services, step: Step, request: ObserveRequest) -> Message:
    result, artifacts = request.result, services.stores.artifacts(step.tenant)
    parts: list[Part] = [f"Error ({result.code}):"] if result.is_error else []
    room = request.max_bytes
    for part in result.output.parts:
        size = 0 if is_image(part) else len(part.encode()) if isinstance(part, str) else part.size
        if size > room:
            start = (await read_text(part, artifacts)).encode()[:room].decode(errors="ignore")
            part = await by_reference(
                f"{start}\n[Cut: only {room:,} of {size:,} bytes are shown.]", artifacts
            )
        room = max(room - size, 0)
        parts.append(part)
    return Message(
        role="tool",
        content=parts[0] if len(parts) == 1 else tuple(parts),
        call_id=result.tool_call_id,
        name=result.resolved_tool_name,
        is_error=result.is_error,
    )


async def output(services: Services, step: Step, delivery: Delivery) -> DeliveryReceipt:
    """Hand over to the worker's sink. Without one, keep the delivery in Memory, where a client can read it."""
    if services.output is not None:
        receipt = await services.output.deliver(step.tenant, step.task, delivery)
        if receipt.delivery_id != delivery.delivery_id:
            raise DittoError("INVALID_BACKEND_OUTPUT", "The output sink answered for another delivery.")
        return receipt
    draft = MemoryDraft(
        key=f"ditto/{step.task}/output/{delivery.delivery_id}",
        content=delivery.model_dump(mode="json"),
        metadata={"kind": "output", "task": step.task},
    )
    try:
        await services.stores.memory.write(step.tenant, [draft])
    except DittoError as error:
        if error.code != "INVALID_INPUT":
            raise
        problem = "Something else has been delivered under this ID."
        return DeliveryReceipt(delivery_id=delivery.delivery_id, status="rejected", error=problem)
    return DeliveryReceipt(delivery_id=delivery.delivery_id, status="accepted")
