"""The tools that a worker has, and who may call them."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from difflib import get_close_matches
from typing import Any, get_args

from ditto_runtime import DittoError, FunctionTool, Tool, ToolError, ToolSchema, digest
from ditto_runtime._internal import Effect, canonical_json

from .._json_schema import Schema
from ..models._json import TOO_DEEP, nests_too_deeply


class Registry:
    """`allowed` is the operator's list. It does not bind `controller_only` tools, which no model can choose."""

    def __init__(
        self,
        tools: Iterable[Tool],
        allowed: Collection[str] | None = None,
        read_schema: Callable[[Any], Schema] = Schema,
    ) -> None:
        self.read_schema = read_schema
        self._tools: dict[str, Tool] = {}
        self._schemas: dict[str, Schema] = {}
        self._allowed = allowed
        for tool in tools:
            self.add(tool)

    def add(self, tool: Tool) -> None:
        """Register a tool, or replace the one of its name."""
        if problem := _fault(tool):
            raise DittoError(
                "INVALID_TOOL", f"Tool {getattr(tool, 'name', type(tool).__name__)!r} {problem}."
            )
        self._tools[tool.name] = tool
        self._schemas.pop(tool.name, None)

    def offered(self, allow: Sequence[str]) -> list[Tool]:
        """List the tools of `allow` that a model may choose."""
        known = [self._tools[name] for name in dict.fromkeys(allow) if name in self._tools]
        return [tool for tool in known if not tool.controller_only and self._permits(tool)]

    def find(self, name: str, allow: Sequence[str] | None) -> Tool:
        """Return a tool, for a model with the list `allow` or for a Graph with None, or raise `ToolError`."""
        if allow is not None:
            offered = {tool.name: tool for tool in self.offered(allow)}
            if name not in offered:
                raise ToolError.not_found(name[:100], list(offered))
        elif name not in self._tools:
            raise self.lacks(name)
        elif not self._permits(self._tools[name]):
            raise ToolError(f"Tool {name} is not in this worker's allowed_tools.", kind="Permission")
        return self._tools[name]

    def has(self, name: str) -> bool:
        return name in self._tools

    def get(self, name: str) -> Tool:
        return self._tools[name]

    def local_names(self) -> tuple[str, ...]:
        return tuple(name for name, tool in self._tools.items() if tool.local)

    def refuse_gated_local_tools(self, gates: Collection[str]) -> None:
        """A gate may think for long, and a local activity cannot ask afterwards whether its task is still wanted."""
        for name in self.local_names():
            if gates and not self.is_controller_only(name):
                raise DittoError(
                    "INVALID_TOOL",
                    f"Tool {name!r} is local, but every call on this worker passes the gate {min(gates)!r}, and "
                    "a local call cannot be gated. Remove local=True.",
                )

    def is_controller_only(self, name: str) -> bool:
        return self.has(name) and self._tools[name].controller_only

    def lacks(self, name: str) -> ToolError:
        near = "".join(f" Did you mean {each}?" for each in get_close_matches(name, self._tools, 1))
        return ToolError(
            f"This worker has no tool {name}.{near} Give yours to the worker's plugin.", kind="NotFound"
        )

    def schema(self, tool: Tool) -> Schema:
        if tool.name not in self._schemas:
            try:
                declared = tool.schema()
                if declared.tool != tool.name:
                    raise ValueError(f"it is for {declared.tool!r}")
                self._schemas[tool.name] = self.read_schema(declared.input_schema)
            except Exception as error:
                raise DittoError(
                    "INVALID_TOOL", f"Tool {tool.name!r} has no valid schema: {error}"
                ) from error
        return self._schemas[tool.name]

    def check(self, tool: Tool, arguments: Any) -> None:
        """Raise `ToolError` unless the tool accepts the arguments."""
        try:
            canonical_json(arguments)
        except ValueError:
            raise ToolError("Invalid arguments: JSON has no NaN or infinity.", kind="InvalidInput") from None
        except TypeError as error:
            raise ToolError(f"Invalid arguments: {error}.", kind="InvalidInput") from None
        if problems := self.schema(tool).problems(arguments):
            if isinstance(arguments, str) and nests_too_deeply(arguments):
                problems = [TOO_DEEP]
            hint = " They must be one JSON object." if isinstance(arguments, str) else ""
            raise ToolError(f"Invalid arguments: {'; '.join(problems)}.{hint}", kind="InvalidInput")
        tool.validate(arguments)

    def _permits(self, tool: Tool) -> bool:
        return self._allowed is None or tool.controller_only or tool.name in self._allowed


def schema_digest(schema: ToolSchema) -> str:
    return digest(schema.input_schema)[:8]


def _fault(tool: Tool) -> str | None:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", getattr(tool, "name", "")):
        return "needs a name of 1 to 64 letters, digits, hyphens or underscores"
    if not isinstance(getattr(tool, "description", None), str):
        return "needs a description"
    if tool.effect not in get_args(Effect):
        return f"has the effect {tool.effect!r}, which is not one of {', '.join(get_args(Effect))}"
    if not 0 < tool.timeout < 24 * 3600 or not 1 <= tool.attempts <= 5:
        return "needs a timeout under 24 hours, and 1 to 5 attempts"
    if tool.fresh and tool.effect != "read":
        return 'is fresh, which needs effect="read"'
    if tool.controller_only and tool.requires_approval:
        return "is controller_only, so it passes no gate and cannot require approval"
    if tool.local and tool.requires_approval:
        return "requires approval, and a local call cannot be gated. Remove local=True"
    if tool.local and getattr(tool, "sandboxed", False):
        return "is sandboxed, so it runs on another task queue. Remove local=True"
    reconciles = (
        tool._reconciler if isinstance(tool, FunctionTool) else type(tool).reconcile is not Tool.reconcile
    )
    if tool.effect == "reconcilable" and not reconciles:
        return "is reconcilable, so it needs a reconciler"
    if tool.effect == "read" and (tool.inverse_effect or tool.hold_unknown):
        return "changes nothing, so it can have no inverse and no unknown outcome to hold"
    if tool.inverse_effect not in (None, "idempotent", "reconcilable", "once"):
        return "needs an inverse whose effect is idempotent, reconcilable or once"
    if tool.inverse_effect and (fault := tool._inverse_fault()):
        return f"has a faulty inverse: {fault}"
    return None
