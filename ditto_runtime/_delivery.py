"""What INTERACTION.OUTPUT hands to the outside world."""

from typing import Annotated, Literal, Protocol

from pydantic import Field, JsonValue

from ._values import Artifact, Value


class Delivery(Value):
    """A message for the user, with the files that belong to it."""

    delivery_id: Annotated[str, Field(min_length=1, max_length=200)]
    message: JsonValue
    artifacts: dict[str, Artifact] = Field(default_factory=dict)


class DeliveryReceipt(Value):
    delivery_id: str
    status: Literal["accepted", "rejected", "unknown"]
    error: str | None = None


class OutputSink(Protocol):
    """Where deliveries go. One may arrive more than once, so a sink deduplicates.

    It does so by tenant, task and `delivery_id` together: every bundled task calls its report's delivery `report`.
    """

    async def deliver(self, tenant: str, task_id: str, delivery: Delivery) -> DeliveryReceipt: ...
