"""LLM agents on Temporal: Graphs, Loops, nodes and tools."""

from ._artifacts import Artifacts
from ._errors import DittoError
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
from ._values import Artifact, Value, digest
