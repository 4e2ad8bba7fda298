"""Records deliveries and changes to the tenant's Memory, which a fork and a rehearsal count as effects."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, cast

from pydantic import JsonValue

from ditto_runtime import Approval, AskEvent, Delivery, DeliveryReceipt, DittoError, MemoryRecord, digest
from ditto_runtime._internal import Node, Step, clipped, nodes

from .._attempts import Attempt
from .._services import Services
from ..effects._gating import FORK_ASK, MustAsk
from ..forks._changes import PREFIX, Change, likeness
from ..forks._fork import Fork
from ..forks._overlay import Overlay
from ..forks._rehearsing import Note, Rehearsing
from ..stores._memos import Memos
from ._memory import occasion_of

Request = nodes.WriteRequest | nodes.UpdateRequest | nodes.DeleteRequest | Delivery
Handler = Callable[[Services, Step, Any], Awaitable[Any]]


def recorded(node: Node[Any, Any], handler: Handler) -> tuple[Node[Any, Any], Handler]:
    async def handle(services: Services, step: Step, request: Request) -> Any:
        return await _Changing(services, step, node, request, lambda: handler(services, step, request)).run()

    return node, handle


@dataclass
class _Changing:
    services: Services
    step: Step
    node: Node[Any, Any]
    request: Request
    perform: Callable[[], Awaitable[Any]]

    def __post_init__(self) -> None:
        self.memos, self.before = Memos(self.services.stores.memory, self.step), list[MemoryRecord]()
        self.arguments: JsonValue = None
        self.began = time.time()

    async def run(self) -> Any:
        if await self._is_private():
            return await self.perform()
        self.arguments = self.request.model_dump(mode="json", exclude_unset=True)
        if rehearsing := Rehearsing.of(self.services, self.step):
            return await self._rehearse(rehearsing)
        named = digest([self.node.name, self.arguments])[:32]
        name = f"{PREFIX}{named}/{self.step.path}"
        if self.step.generation:
            name += f"@{await occasion_of(self.services, self.step)}"
        if (fork := Fork.of(self.services, self.step)) is not None:
            if (own := await self.memos.get(name)) is None:
                if theirs := await fork.change(named):
                    own = await self._save(name, theirs.model_copy(update={"inherited": True}))
                elif fork.origin.effects == "ask" and (refusal := await self._ask(named)):
                    return self._refused(refusal)
            if own and (change := Change.model_validate(own.content)).inherited:
                return self._as_result(change.result)
        result = await self.perform()
        if not (isinstance(result, DeliveryReceipt) and result.status == "rejected"):
            await self._save(name, self._change(named, result))
        return result

    async def _is_private(self) -> bool:
        """Whether it touches only what the task's tree keeps for itself, under `ditto/TASK/`."""
        request, step = self.request, self.step
        if isinstance(request, Delivery):
            return False
        if isinstance(request, nodes.WriteRequest):
            keys = [draft.key for draft in request.memories]
        elif isinstance(request, nodes.DeleteRequest) and request.engine:
            return True
        else:
            ids = (
                request.ids
                if isinstance(request, nodes.DeleteRequest)
                else [each.id for each in request.memories]
            )
            self.before = await self.services.stores.memory.get(step.tenant, ids=ids) if ids else []
            # What is gone may be what a fork's parent has deleted.
            keys = [each.key for each in self.before] + [None] * (len(set(ids)) - len(self.before))
        own = tuple(f"ditto/{task}/" for task in (step.task, *step.ancestors))
        return all((key or "").startswith(own) for key in keys)

    async def _rehearse(self, rehearsing: Rehearsing) -> Any:
        arguments, overlay = rehearsing.as_recorded(self.arguments), self.services.stores.memory
        digests = {digest([self.node.name, arguments])[:32], likeness(arguments)}
        equal = await rehearsing.effect(self.node.name, digests)
        await rehearsing.note(
            Note(tool=self.node.name, arguments=clipped(arguments), equals=equal.key if equal else None)
        )
        if isinstance(self.request, Delivery):
            accepted = DeliveryReceipt(delivery_id=self.request.delivery_id, status="accepted")
            return self._as_result(equal.result) if equal else accepted
        assert isinstance(overlay, Overlay)
        if equal and isinstance(
            self.request, nodes.WriteRequest
        ):  # Later calls may name the records by their IDs.
            return await overlay.put(self._as_result(equal.result))
        result = await self.perform()
        return (
            self._as_result(equal.result)
            if equal and isinstance(self.request, nodes.DeleteRequest)
            else result
        )

    async def _ask(self, named: str) -> str | None:
        """Give why it may not go out, if it may not. Until a person has answered, raise `MustAsk`."""
        step, services = self.step, self.services
        id = digest([step.task, step.path, named])[:12]
        if (answer := step.answer) is None or (answer.verdict == "ask_allowed" and answer.id != id):
            approval = Approval(
                id=id,
                tool=self.node.name,
                arguments=clipped(self.arguments),
                prompt=FORK_ASK.prompt,
                expires_at=time.time() + FORK_ASK.timeout,
            )
            await services.events.record(step, AskEvent(approval=approval, call_id=step.node))
            await services.notifier.ask(
                step.tenant, step.task, approval, str(Attempt.current().info.workflow_run_id)
            )
            raise MustAsk(approval)
        if answer.verdict != "ask_allowed":
            return "It was not approved" + (f": {answer.reason}" if answer.reason else ".")
        return None if answer.arguments is None else "Only a tool's arguments can be edited."

    def _refused(self, why: str) -> DeliveryReceipt:
        message = f"{self.node.name} is an effect that this fork's parent did not have. {why}"
        if isinstance(self.request, Delivery):
            return DeliveryReceipt(delivery_id=self.request.delivery_id, status="rejected", error=message)
        raise DittoError("PERMISSION_DENIED", message)

    def _change(self, named: str, result: Any) -> Change:
        if isinstance(self.request, nodes.WriteRequest):
            return Change(node=self.node.name, digest=named, result=[each.id for each in result])
        return Change(
            node=self.node.name,
            digest=named,
            likeness=likeness(self.arguments) if isinstance(self.request, Delivery) else None,
            arguments=clipped(self.arguments),
            result=self.node.result.dump_python(result, mode="json"),
            before=tuple(self.before) if isinstance(self.request, nodes.UpdateRequest) else (),
        )

    def _as_result(self, stored: JsonValue) -> Any:
        if isinstance(self.request, nodes.WriteRequest):
            ids = cast(list[str], stored)
            return [
                MemoryRecord(id=id, **dict(each)) for id, each in zip(ids, self.request.memories, strict=True)
            ]
        return self.node.result.validate_python(stored)

    async def _save(self, name: str, change: Change) -> MemoryRecord:
        change = change.model_copy(update={"at": self.began, "seconds": time.time() - self.began})
        return await self.memos.put(name, change.model_dump(mode="json", exclude_defaults=True))
