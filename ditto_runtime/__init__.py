"""LLM agents on Temporal: Graphs, Loops, nodes and tools."""

from typing import TYPE_CHECKING

from ._artifacts import Artifacts, Stored
from ._builder import Builder
from ._client import Ditto
from ._context import ContextItem, ContextRef, Selection
from ._decisions import Action, Catalog, Decision
from ._definitions import define_loop
from ._delivery import Delivery, DeliveryReceipt, OutputSink
from ._errors import DittoError
from ._events import (
    AskEvent,
    CallEvent,
    DiscardEvent,
    EndEvent,
    Event,
    ReasoningEvent,
    ResultEvent,
    TextEvent,
    TurnEndEvent,
    TurnStartEvent,
    UsageEvent,
)
from ._function_tool import FunctionTool, tool
from ._gates import Allow, Approval, Ask, Deny, Gate, GateDecision, Modify, Signoff, gate
from ._graph import Graph, graph
from ._handle import TaskHandle, TaskInfo, TaskStopped
from ._hooks import Notice, hook
from ._lazy import lazy_names
from ._loop import Loop
from ._memory import (
    MemoryDraft,
    MemoryFilter,
    MemoryHit,
    MemoryPage,
    MemoryPatch,
    MemoryQuery,
    MemoryRecord,
    MemorySearch,
    MemoryStore,
)
from ._messages import Generation, Message, Sample, ToolCall, ToolSchema, Usage
from ._policy import NodePolicy
from ._progress import Progress, Stage
from ._ref import Ref
from ._rehearsal import Rehearsal
from ._task import Spent, Task
from ._tool import Absent, Applied, Tool, ToolContract
from ._tool_context import ToolContext
from ._tool_output import DisplayHint, ToolDispatchResult, ToolError, ToolOutput
from ._transcript import ModelStep, ToolStep, Transcript
from ._values import Artifact, Value, digest

if TYPE_CHECKING:
    from ._plugin import DittoPlugin
else:  # It loads Temporal's worker.
    __getattr__, __dir__ = lazy_names(__name__)

__all__ = [
    "Absent",
    "Action",
    "Allow",
    "Applied",
    "Approval",
    "Artifact",
    "Artifacts",
    "Ask",
    "AskEvent",
    "Builder",
    "CallEvent",
    "Catalog",
    "ContextItem",
    "ContextRef",
    "Decision",
    "Delivery",
    "DeliveryReceipt",
    "Deny",
    "DiscardEvent",
    "DisplayHint",
    "Ditto",
    "DittoError",
    "DittoPlugin",
    "EndEvent",
    "Event",
    "FunctionTool",
    "Gate",
    "GateDecision",
    "Generation",
    "Graph",
    "Loop",
    "MemoryDraft",
    "MemoryFilter",
    "MemoryHit",
    "MemoryPage",
    "MemoryPatch",
    "MemoryQuery",
    "MemoryRecord",
    "MemorySearch",
    "MemoryStore",
    "Message",
    "ModelStep",
    "Modify",
    "NodePolicy",
    "Notice",
    "OutputSink",
    "Progress",
    "ReasoningEvent",
    "Ref",
    "Rehearsal",
    "ResultEvent",
    "Sample",
    "Selection",
    "Signoff",
    "Spent",
    "Stage",
    "Stored",
    "Task",
    "TaskHandle",
    "TaskInfo",
    "TaskStopped",
    "TextEvent",
    "Tool",
    "ToolCall",
    "ToolContext",
    "ToolContract",
    "ToolDispatchResult",
    "ToolError",
    "ToolOutput",
    "ToolSchema",
    "ToolStep",
    "Transcript",
    "TurnEndEvent",
    "TurnStartEvent",
    "Usage",
    "UsageEvent",
    "Value",
    "define_loop",
    "digest",
    "gate",
    "graph",
    "hook",
    "tool",
]
