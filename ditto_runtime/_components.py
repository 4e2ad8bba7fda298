"""Sorts what a user hands to a plugin into workflows, tools, gates and models."""

import inspect
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from ._errors import DittoError
from ._gates import Gate
from ._graph import Graph
from ._hooks import Hook
from ._tool import Tool


@dataclass
class Components:
    """Workflow classes, tools, gates and models, each once and in the order given.

    A module or a list stands for all that it holds, and so does an object with a `components()` method. A
    workflow class brings the Graphs that its module defines or imports, but no tools: naming a tool permits it.
    """

    workflows: dict[str, type] = field(default_factory=dict)
    tools: dict[str, Tool] = field(default_factory=dict)
    gates: dict[str, Gate] = field(default_factory=dict)
    models: dict[str, Any] = field(default_factory=dict)
    hook: Hook | None = None

    def add(self, *components: object) -> "Components":
        for component in components:
            if isinstance(component, ModuleType):
                self.add(*filter(_is_component, list(vars(component).values())))
            elif isinstance(component, Graph):
                _ = component.nodes, component._types  # A faulty Graph fails now, not in its first task.
                _register(self.workflows, component.name, component._workflow, "workflows")
            elif isinstance(component, Tool):
                _register(self.tools, component.name, component, "tools")
            elif isinstance(component, Gate):
                _register(self.gates, component.name, component, "gates")
            elif isinstance(component, Hook):
                if self.hook not in (None, component):
                    raise DittoError(
                        "INVALID_INPUT", f"A worker takes one hook. Call {component.name} from it."
                    )
                self.hook = component
            elif isinstance(component, type) and (name := workflow_type(component)):
                self._add_workflow(name, component)
                beside = vars(sys.modules[component.__module__]).values()
                self.add(*[value for value in beside if isinstance(value, Graph)])
            elif name := _model_name(component):
                _register(self.models, name, component, "models")
            elif _is_bundle(component):
                self.add(*component.components())  # type: ignore[attr-defined]
            elif isinstance(component, Iterable) and not isinstance(component, str):
                self.add(*component)
            else:
                raise TypeError(f"{component!r} is not a workflow class, Graph, tool, gate, model or module.")
        return self

    def _add_workflow(self, name: str, workflow: type) -> None:
        """One that is only implied, as an agent's `NAME.session` is, gives way to a user's own of that name."""
        known = self.workflows.get(name)
        if known is not None and _is_implied(known) != _is_implied(workflow):
            self.workflows[name] = workflow if _is_implied(known) else known
        else:
            _register(self.workflows, name, workflow, "workflows")


def workflow_type(workflow: type) -> str | None:
    """Return the name that `@workflow.defn` gave to a class."""
    name: str | None = getattr(vars(workflow).get("__temporal_workflow_definition"), "name", None)
    return name


def _model_name(value: object) -> str | None:
    """Give the name of what has the shape of a `Model`, a protocol that only the worker's package knows."""
    if not inspect.iscoroutinefunction(getattr(type(value), "complete", None)):
        return None
    name = getattr(value, "name", None)
    return name if isinstance(name, str) else None


def _is_implied(workflow: type) -> bool:
    return "_ditto_implied" in vars(workflow)


def _is_bundle(value: object) -> bool:
    return callable(getattr(type(value), "components", None))


def _is_component(value: object) -> bool:
    if isinstance(value, type):
        return workflow_type(value) is not None
    return isinstance(value, Graph | Tool | Gate | Hook) or _is_bundle(value) or bool(_model_name(value))


def _register(known: dict[str, Any], name: str, value: object, kind: str) -> None:
    if known.setdefault(name, value) is not value:
        raise DittoError("DUPLICATE_NAME", f"Two {kind} are named {name!r}. Rename one of them.")
