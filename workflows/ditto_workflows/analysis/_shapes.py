"""What the stages hand to each other, and what a task delivers."""

from typing import Generic, Literal, TypeVar

from pydantic import Field, JsonValue

from ditto_runtime import Artifact, Stored, Value

from .._shapes import File
from ._interpretation import Interpretation
from ._request import Plan, Request

ArgumentsT = TypeVar("ArgumentsT")


class Snapshot(Value):
    """A source's bytes, as every later stage reads them. A folder is one tar file."""

    name: str
    kind: Literal["file", "folder"]
    sha256: str


class Snapshots(Value):
    """What a mode's material is made from."""

    request: Request
    sources: tuple[Snapshot, ...]


class Material(Value):
    """The sources, made ready for a mode."""

    sources: tuple[Snapshot, ...]
    brief: Artifact
    """What the model is told about them."""
    partial: bool = False
    """The brief is only a map, so the model may use the mode's lookups."""
    stored: dict[str, Artifact] = Field(default_factory=dict)
    """Whatever the mode's tools need, by name."""
    notes: Stored[tuple[str, ...]] | None = None
    """Sentences for the report on how the sources were read."""


class Job(Value, Generic[ArgumentsT]):
    """The input of a mode's tool. `arguments` are the plan's."""

    request: Request
    material: Material
    arguments: ArgumentsT


class Outcome(Value):
    """The output of a mode's tool. Citations point into `result`."""

    tool: str
    result: JsonValue
    evidence: dict[str, JsonValue] = Field(default_factory=dict)
    """Facts on how the result was made."""
    files: tuple[File, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences that the report must show, such as that the result is truncated."""


class Check(Value):
    """The input of a tool that accepts or rejects an outcome."""

    request: Request
    material: Material
    plan: Stored[Plan]
    outcome: Stored[Outcome]


class Author(Value):
    """The model that wrote a task's plan or explanation."""

    model: str
    scripted: bool


class Delivered(Value):
    files: tuple[File, ...]


class Report(Value):
    """`report.json`. It holds no time, so the same task always gives the same bytes."""

    format: Literal[1] = 1
    task_id: str
    mode: str
    instruction: str | None
    sources: tuple[Snapshot, ...]
    read: dict[str, JsonValue] = Field(default_factory=dict)
    """The reading options that were given."""
    notes: tuple[str, ...] = ()
    plan: Plan
    outcome: Outcome
    interpretation: Interpretation | None
    authors: tuple[Author, ...] = ()
    delivery: Delivered


class Result(Value):
    """What the workflow returns. `files` has the reports too."""

    status: Literal["completed"] = "completed"
    task_id: str
    mode: str
    summary: str | None
    report: Stored[Report]
    files: tuple[File, ...]
