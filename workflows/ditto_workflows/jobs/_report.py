"""What a task delivers."""

from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from ditto_runtime import Stored, ToolCall, Value
from ditto_runtime._internal import Envelope

from .._file import File

Status = Literal["completed", "needs_human", "partial"]


class Observation(Value):
    """The outcome of one action. A success has `evidence_id` and `data`, anything else `code` and `error`."""

    call_id: str
    tool: str
    status: str
    evidence_id: str | None = None
    data: JsonValue = None
    code: str | None = None
    error: str | None = None


class Turn(Value):
    step: int
    actions: tuple[ToolCall, ...]
    observations: tuple[Observation, ...]


class Counts(Value):
    model_calls: int
    action_calls: int
    started_at: datetime


class JobReport(Value):
    """`report.json`. A `partial` report has no total, evidence or receipt."""

    format: Literal[1] = 1
    request_id: str
    job_id: str
    goal: str
    status: Status
    stop_reason: str
    summary: str
    total_cents: int | None = None
    evidence_ids: tuple[str, ...] = ()
    verification_id: str | None = None
    turns: tuple[Turn, ...]
    usage: Counts
    scripted: bool
    """A script stood in for the model."""
    generated_at: datetime


class JobResult(Envelope):
    """What the workflow returns. `files` has the report, its evidence and its receipt."""

    task_id: str
    status: Status
    stop_reason: str
    summary: str
    total_cents: int | None
    scripted: bool
    report: Stored[JobReport]
    files: tuple[File, ...]
