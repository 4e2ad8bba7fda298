"""INTERACTION.ACT.TOOL, INTERACTION.OBSERVE and INTERACTION.OUTPUT."""

from ditto_runtime import Delivery, DeliveryReceipt, DittoError, MemoryDraft, Message
from ditto_runtime._internal import Part, Step, ignoring, nodes, observation, text_bytes

from .._parts import by_reference, is_file, read_text
from .._services import Services


async def observe(services: Services, step: Step, request: nodes.ObserveRequest) -> Message:
    artifacts = services.stores.artifacts(step.tenant)
    parts: list[Part] = []
    room = request.max_bytes
    for part in request.result.output.parts:
        size = 0 if is_file(part) else text_bytes(part)
        if size > room:
            start = (await read_text(part, artifacts)).encode()[:room].decode(errors="ignore")
            part = await by_reference(
                f"{start}\n[Cut: only {room:,} of {size:,} bytes are shown.]", artifacts
            )
        room = max(room - size, 0)
        parts.append(part)
    return observation(request.result, parts)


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
    with ignoring("INVALID_INPUT"):
        await services.stores.memory.write(step.tenant, [draft])
        return DeliveryReceipt(delivery_id=delivery.delivery_id, status="accepted")
    problem = "Something else has been delivered under this ID."
    return DeliveryReceipt(delivery_id=delivery.delivery_id, status="rejected", error=problem)
