"""The little that sets one data or code workflow apart from the others."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from typing import Any, Literal

from pydantic import BaseModel, create_model

from ditto_runtime import DittoError, ToolContract
from ditto_runtime._internal import is_url, lookup, require_postgres

from .._fields import require_name
from . import _prompts
from ._material import Material, Snapshots
from ._reading import ReadOptions
from ._request import Request
from ._tool_io import Check, Job, Outcome, Refused


@dataclass(frozen=True)
class ModeDefinition:
    """The fields of a `Mode`, and what the Loop derives from them."""

    name: str
    material: ToolContract[Snapshots, Material]
    tool: ToolContract[Job[Any], Outcome]
    """The tool that a plan calls. If its arguments have no fields, no model is asked for a plan."""
    prompt: str
    """Tells the model what the tool does, and how to use it well."""
    lookups: Sequence[ToolContract[Job[Any], str]] = ()
    """Tools that the model may use, 16 times, before it plans on `partial` material.

    The docstring of each one's arguments tells the model what it does.
    """
    checks: Sequence[ToolContract[Check, None]] = ()
    correctable: Collection[str] = ()
    """More error codes that go back to the model."""
    violations: Collection[str] = ()
    """Codes that end the task at once and discard the plan, so that a re-run asks for another."""
    instruction: str | None = None
    """What is asked if the request does not say."""
    guidance: str = ""
    """More for the model that explains the outcome."""
    reviews: bool = False
    """The explanation sees the sources, and names issues in them."""
    options: type[BaseModel] | None = None
    """What `Request.options` may hold."""
    _max_lookups: int = 16
    _answers_in_sql: bool = False
    """Its request may follow an earlier task's, and its findings need no citations beside their references."""
    _salvage: ToolContract[Refused, Outcome] | None = None
    """Gives what the user can still use of the last refused plan, when no plan has passed."""
    _adjust: Callable[[Request], Request] | None = None
    """Adds the options that the mode itself implies."""
    _queries_in_place: bool = False
    """Its source may be a PostgreSQL database."""

    def __post_init__(self) -> None:
        require_name("Mode", self.name)
        if self.name in ("agent", "job_recovery"):
            raise ValueError(
                f"Mode {self.name!r}: ditto.{self.name} is a bundled workflow. Choose another name."
            )

    def _is_correctable(self, error: DittoError) -> bool:
        return lookup(error.code).correctable or error.code in self.correctable

    def _needs_model(self, request: Request) -> bool:
        return request.explain or (request.plan is None and self._takes_arguments)

    def _prepare(self, request: Request) -> Request:
        """Fill in the default instruction, and refuse what this mode cannot do."""
        request = self._adjust(request) if self._adjust else request
        instruction = request.instruction or self.instruction
        if instruction is None and request.plan is None:
            raise DittoError("INVALID_INPUT", f"Mode {self.name} needs an instruction, or a plan.")
        if request.plan is not None and request.plan.tool != self.tool.name:
            raise DittoError("INVALID_INPUT", f"A plan for mode {self.name} must call {self.tool.name}.")
        if request._follows and not self._answers_in_sql:
            raise DittoError("INVALID_INPUT", f"Mode {self.name} takes no follow-up. Name its sources.")
        if request._follows and (len(request.sources) > 1 or request.read != ReadOptions()):
            raise DittoError(
                "INVALID_INPUT",
                "A follow-up has the earlier task's sources as they were read, and takes no others.",
            )
        if unknown := request.options.keys() - (self.options.model_fields if self.options else ()):
            raise DittoError("INVALID_INPUT", f"Mode {self.name} has no option {min(unknown)}.")
        if self.options:
            self.options.model_validate(request.options)
        self._check_database([source.path for source in request.sources], request.read)
        return request.model_copy(update={"instruction": instruction})

    def _check_database(self, sources: Sequence[str], read: ReadOptions) -> None:
        urls = list(filter(is_url, sources))
        for url in urls:
            require_postgres(url)
        export = "Export the rows with the mode query, and use its result.csv."
        if urls and not self._queries_in_place:
            problem = (
                f"Mode {self.name} takes files. Only query, interpretation and visualization take a PostgreSQL "
                f"database. {export}"
            )
        elif urls and len(sources) > 1:
            problem = f"A PostgreSQL database is queried in place, so it must be the only source. {export}"
        elif urls and read != ReadOptions(schemas=read.schemas):
            problem = "Of the options for reading, only --schema applies to a PostgreSQL database."
        elif not urls and read.schemas:
            problem = "--schema applies only to a PostgreSQL database."
        else:
            return
        raise DittoError("INVALID_INPUT", problem)

    @cached_property
    def _schemas(self) -> dict[bool, dict[str, Any]]:
        """The schema of a plan, with the lookups and without."""
        return {True: _plan_schema([self.tool, *self.lookups]), False: _plan_schema([self.tool])}

    @property
    def _lookups_prompt(self) -> str:
        if self._answers_in_sql:
            return _prompts.looks(self._max_lookups)
        purposes = {tool.name: " ".join((_arguments(tool).__doc__ or "").split()) for tool in self.lookups}
        return _prompts.lookups(purposes, self._max_lookups)

    @property
    def _takes_arguments(self) -> bool:
        return bool(_arguments(self.tool).model_fields)


def offered_name(tool: ToolContract[Any, Any]) -> str:
    """A model is not shown the prefix that keeps a bundled tool's name clear of a user's."""
    return tool.name.removeprefix("ditto_")


def _arguments(tool: ToolContract[Job[Any], Any]) -> type[BaseModel]:
    kind = tool.input_type.model_fields["arguments"].annotation
    if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
        raise TypeError(f"Tool {tool.name} must take a Job[Arguments], where Arguments is a pydantic model.")
    return kind


def _plan_schema(tools: Sequence[ToolContract[Job[Any], Any]]) -> dict[str, Any]:
    literal: Any = Literal
    names = literal[tuple(map(offered_name, tools))]
    arguments: Any = reduce(or_, map(_arguments, tools))
    return create_model("Plan", tool=(names, ...), arguments=(arguments, ...)).model_json_schema()
