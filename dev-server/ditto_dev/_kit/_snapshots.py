"""`check_snapshot`: notices a changed prompt or schema, which replay does not."""

import difflib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from ditto_runtime import FunctionTool, Graph, Tool
from ditto_runtime._internal import Components, task_type

from .._scripted import ScriptedRequest

_UPDATE = "UPDATE_SNAPSHOTS"
_LINES_SHOWN = 80


def check_snapshot(
    path: str | os.PathLike[str], *components: object, requests: Iterable[ScriptedRequest] = ()
) -> None:
    """Compare the components' schemas and a scripted model's `requests` with a file, or raise AssertionError.

    With the variable UPDATE_SNAPSHOTS=1, write the file instead. The order of the requests does not count.
    """
    found = _Found()
    found.add(*components)
    if not (found.workflows or found.tools) and not (requests := list(requests)):
        raise ValueError("There is nothing to snapshot. Give components, or a scripted model's requests.")
    prompts = sorted(
        (request.body for request in requests), key=lambda body: json.dumps(body, sort_keys=True)
    )
    snapshot = {
        "workflows": {name: found.describe(name) for name in found.workflows},
        "tools": {name: _tool(tool) for name, tool in found.tools.items()},
        "requests": prompts,
    }
    text = json.dumps(_in_lines(snapshot), indent=1, sort_keys=True, ensure_ascii=False) + "\n"
    file = Path(path)
    if os.environ.get(_UPDATE) == "1":
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    elif not file.exists():
        raise AssertionError(f"There is no snapshot {file}. Run with {_UPDATE}=1, then review and commit it.")
    elif (saved := file.read_text(encoding="utf-8")) != text:
        lines = list(difflib.unified_diff(saved.splitlines(), text.splitlines(), "saved", "now", lineterm=""))
        more = [f"... and {len(lines) - _LINES_SHOWN} more lines"] if len(lines) > _LINES_SHOWN else []
        heading = f"Prompts or schemas differ from {file}. If that is meant, run with {_UPDATE}=1."
        raise AssertionError("\n".join([heading, *lines[:_LINES_SHOWN], *more]))


class _Found(Components):
    """Also keeps the Graphs, of which `Components` has only the workflow classes."""

    def __init__(self) -> None:
        super().__init__()
        self.graphs: dict[str, Graph[Any, Any]] = {}

    def add(self, *components: object) -> Components:
        self.graphs |= {each.name: each for each in components if isinstance(each, Graph)}
        return super().add(*components)

    def describe(self, name: str) -> dict[str, Any]:
        if graph := self.graphs.get(name):
            return {
                "nodes": graph.nodes,
                "input": _schema(graph._types[0]),
                "output": _schema(graph._types[1]),
            }
        definition = vars(self.workflows[name])["__temporal_workflow_definition"]
        task = task_type(definition.run_fn)
        input = task and _schema(task.model_fields["input"].annotation)
        return {"input": input, "output": _schema(definition.ret_type or Any)}


def _tool(tool: Tool) -> dict[str, Any]:
    return {
        "description": tool.description,
        "effect": tool.effect,
        "requires_approval": tool.requires_approval,
        "system_prompt": tool.system_prompt(),
        "input": tool.schema().input_schema,
        "output": _schema(tool._output) if isinstance(tool, FunctionTool) else None,
    }


def _schema(kind: Any) -> Any:
    try:
        return (kind if isinstance(kind, TypeAdapter) else TypeAdapter(kind)).json_schema()
    except PydanticUserError:  # It has no JSON Schema.
        return None


def _in_lines(value: Any) -> Any:
    """Split long text into lines, so that a diff shows the line that changed."""
    if isinstance(value, dict):
        return {key: _in_lines(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_in_lines(item) for item in value]
    return {"lines": value.split("\n")} if isinstance(value, str) and "\n" in value else value
