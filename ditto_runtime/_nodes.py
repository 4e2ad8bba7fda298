"""The nodes as activities: their names, what they take and what they return. Histories store all three."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Generic, Literal, Self, TypeVar

from pydantic import Field, TypeAdapter, model_validator
from pydantic_core import from_json, to_json
from temporalio import workflow

from ._artifacts import Stored
from ._context import ContextItem, ContextRef, Selection
from ._decisions import Catalog, Decision
from ._delivery import Delivery, DeliveryReceipt
from ._errors import DittoError, depth_limit, is_too_deep
from ._gates import Resolution
from ._memory import MemoryDraft, MemoryHit, MemoryPage, MemoryPatch, MemoryQuery, MemoryRecord, MemorySearch
from ._messages import Generation, Message, Sample, ToolCall, ToolSchema
from ._policy import NodePolicy
from ._task import Cap, Claim, Origin, Parent
from ._tool_output import Dispatched, ToolDispatchResult
from ._values import Artifact, Envelope, Value, digest

RequestT = TypeVar("RequestT", bound=Value)
ResultT = TypeVar("ResultT")
T = TypeVar("T")

PAYLOAD_LIMIT = 1_000_000
"""Bytes in one history payload. The server refuses 2 MB, and a refusal would block the workflow."""
HAND_ON = "hand_on"
"""The detail by which a local activity's failure asks to be scheduled again, as one that any worker can take."""


class Step(Envelope):
    """Which node of which task is running. `path` is the same on every attempt and in every re-run."""

    tenant: str
    task: str
    key: str
    node: str
    store: str
    revision: int = 1
    generation: int = 0
    """How often the task has continued as new."""
    revises: str | None = None
    """The prefix of the keys whose work redoes earlier work, if this step is among them."""
    revised_tasks: tuple[str, ...] = ()
    parent: Parent | None = None
    caps: tuple[Cap, ...] = ()
    """For a model call, every cap in money above it but the tenant's."""
    policy: NodePolicy = NodePolicy()
    origin: Origin | None = None
    answer: Resolution | None = None
    """In a fork, how the ask of a delivery or a change to Memory ended."""

    @property
    def ancestors(self) -> tuple[str, ...]:
        """The IDs of the tasks above this one, root first."""
        return self.parent.tasks if self.parent else ()

    @property
    def path(self) -> str:
        return f"{self.key}/{self.node}"


class Wanted(Envelope):
    """When a Loop's run was last known to want a tool call, for one that is scheduled without a fresh word from it."""

    at: float
    workflow_id: str
    run_id: str


def key_digest(key: str) -> str:
    return digest(key)[:12]


@dataclass(frozen=True)
class Node(Generic[RequestT, ResultT]):
    """A `local` node is quick and idempotent, so the inline layout runs it as a local activity."""

    name: str
    request: type[RequestT]
    returns: type[ResultT]
    local: bool = True
    operation: str | None = None
    """Tells apart the requests that share an activity type."""

    @cached_property
    def result(self) -> TypeAdapter[ResultT]:
        return TypeAdapter(self.returns)


class ClaimRequest(Value):
    workflow: str
    fingerprint: str
    unsorted: tuple[str, ...] = ()
    """For an input with sets: the first 16 digits of each fingerprint that the first release may have stored."""
    revision: int = 1
    """The newest that the workflow's worker knows."""
    max_graphs: int | None = None
    first_run: bool = False
    """The client saw that Temporal had no earlier run under this workflow ID."""
    used_keys: tuple[str, ...] = ()
    origin: Origin | None = None
    started_by: str | None = None
    """The task whose child workflow this is."""
    task: str | None = None
    """The `Task` as JSON, from which it can be forked or rehearsed once Temporal has deleted its history."""


class GetRequest(Value):
    ids: tuple[str, ...] | None = None
    keys: tuple[str, ...] | None = None

    @model_validator(mode="after")
    def _needs_selector(self) -> Self:
        if self.ids is None and self.keys is None:
            raise ValueError("give ids or keys")
        return self


class WriteRequest(Value):
    memories: tuple[MemoryDraft, ...]


class UpdateRequest(Value):
    memories: tuple[MemoryPatch, ...]


class DeleteRequest(Value):
    ids: tuple[str, ...]
    engine: bool = False
    """The IDs are of the engine's own records, which are kept apart from the tenant's."""


class LoadRequest(Value):
    """Makes a Context from `items`, or finds `context` again. `read` also returns its items."""

    scope: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,200}$")] = "main"
    items: tuple[ContextItem | Message, ...] = ()
    context: ContextRef | None = None
    read: bool = False


class Loaded(Value):
    context: ContextRef
    items: tuple[ContextItem, ...] = ()


class ChangeRequest(Value):
    context: ContextRef
    remove_ids: tuple[str, ...] = ()
    add: tuple[ContextItem | Message, ...] = ()


class SelectRequest(Value):
    context: ContextRef
    purpose: Literal["infer", "memory"]
    query: str | None = None
    limit: Annotated[int, Field(ge=0)] | None = None
    max_tokens: Annotated[int, Field(ge=0)] | None = None


class CompressRequest(Value):
    context: ContextRef
    max_items: Annotated[int, Field(ge=0)] | None = None
    max_tokens: Annotated[int, Field(ge=0)] | None = None
    target_tokens: Annotated[int, Field(ge=0)] | None = None


class DecideRequest(Value):
    operation: Literal["decide"]
    context: ContextRef
    catalog: Artifact
    add: tuple[ContextItem | Message, ...] = ()
    model: str | None = None
    generation: Generation = Generation()
    strict: bool = False
    saved_only: bool = False


class SampleRequest(Value):
    model: str | None = None
    system: Message | None = None
    context: ContextRef | None = None
    messages: tuple[Message, ...] = ()
    tools: tuple[ToolSchema, ...] | Artifact = ()
    output_schema: dict[str, Any] | Artifact | None = None
    generation: Generation = Generation()
    by_reference: bool = False


class ToolRequest(Value):
    call: ToolCall
    allow: tuple[str, ...] | None = None
    """The tools that a model may choose from. None means that the Graph itself named the tool."""
    arguments: Artifact | None = None
    """Stored JSON that stands for the call's arguments."""
    by_reference: bool = False
    resolutions: tuple[Resolution, ...] = ()
    interactive: bool = True
    user_context: dict[str, str] = Field(default_factory=dict)
    saved_only: bool = False
    transcript: str | None = None
    schema_digest: str | None = None
    held: str | None = None
    """The unknown receipt that the call has been waiting for."""


class UndoRequest(ToolRequest):
    operation: Literal["undo"]
    receipt: str
    may_hold: bool = True


class UndoListRequest(Value):
    operation: Literal["list"]
    prefix: str


class Undoable(Envelope):
    receipt: str
    tool: str


class InvokeRequest(ToolRequest):
    operation: Literal["invoke"]
    catalog: Artifact


class DiscoverRequest(Value):
    operation: Literal["discover"]
    servers: tuple[str, ...]


class ObserveRequest(Value):
    result: ToolDispatchResult
    max_bytes: Annotated[int, Field(ge=200)] = 32_000


TASK_CLAIM = Node("TASK.CLAIM", ClaimRequest, Claim)
MEMORY_GET = Node("MEMORY.GET", GetRequest, list[MemoryRecord])
MEMORY_WRITE = Node("MEMORY.WRITE", WriteRequest, list[MemoryRecord])
MEMORY_UPDATE = Node("MEMORY.UPDATE", UpdateRequest, list[MemoryRecord])
MEMORY_DELETE = Node("MEMORY.DELETE", DeleteRequest, list[str])
MEMORY_QUERY = Node("MEMORY.QUERY", MemoryQuery, MemoryPage)
MEMORY_SEARCH = Node("MEMORY.SEARCH", MemorySearch, list[MemoryHit])
CONTEXT_LOAD = Node("CONTEXT.LOAD", LoadRequest, Loaded)
CONTEXT_UPDATE = Node("CONTEXT.UPDATE", ChangeRequest, ContextRef)
CONTEXT_SELECT = Node("CONTEXT.SELECT", SelectRequest, Selection)
CONTEXT_COMPRESS = Node("CONTEXT.COMPRESS", CompressRequest, ContextRef)
SAMPLE = Node("INFER.REASONING.SAMPLE", SampleRequest, Sample, local=False)
ACT_TOOL = Node("INTERACTION.ACT.TOOL", ToolRequest, Dispatched, local=False)
DECIDE = Node(SAMPLE.name, DecideRequest, Decision, local=False, operation="decide")
LOCAL_TOOL = replace(ACT_TOOL, local=True)
MCP_INVOKE = Node("INTERACTION.ACT.MCP", InvokeRequest, Dispatched, local=False, operation="invoke")
MCP_DISCOVER = Node(MCP_INVOKE.name, DiscoverRequest, Stored[Catalog], local=False, operation="discover")
UNDO = Node("INTERACTION.UNDO", UndoRequest, Dispatched, local=False, operation="undo")
UNDO_LIST = Node(UNDO.name, UndoListRequest, list[Undoable], local=False, operation="list")
OBSERVE = Node("INTERACTION.OBSERVE", ObserveRequest, Message)
OUTPUT = Node("INTERACTION.OUTPUT", Delivery, DeliveryReceipt, local=False)
CHANGES: tuple[Node[Any, Any], ...] = (MEMORY_WRITE, MEMORY_UPDATE, MEMORY_DELETE, OUTPUT)
"""These have no receipt, yet are effects to a fork and a rehearsal. In a fork they may return an `approval`."""


def within_limit(payload: T, what: str) -> T:
    """Return a payload that history can hold, or raise."""
    payload_size(payload, what)
    return payload


def payload_size(payload: object, what: str) -> int:
    """Measure a payload, or raise if history cannot hold it."""
    with depth_limit(what):
        text = to_json(payload)
        try:
            from_json(text)
        except ValueError as error:
            # The first release sent such a payload, so its histories must still.
            if is_too_deep(error) and (not workflow.in_workflow() or workflow.patched("ditto.depth-limit")):
                raise
    if (size := len(text)) > PAYLOAD_LIMIT:
        raise DittoError(
            "PAYLOAD_TOO_LARGE",
            f"{what} is {size:,} bytes, and history takes {PAYLOAD_LIMIT:,} at once. "
            "Put the data in the artifact store and pass its reference.",
        )
    return size
