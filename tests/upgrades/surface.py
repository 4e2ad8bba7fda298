"""Lists everything that users' code, scripts and histories can name, as entries that can be compared.

Signatures are read from the source, since Python versions print the same annotation differently. An optional
keyword, field or flag is an entry of its own, so adding one changes no other entry.
"""

import ast
import functools
import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Mapping

import click

from ditto_activities._engine._cost_settings import Price, TenantCap
from ditto_activities._engine.nodes import HANDLERS
from ditto_activities._engine.stores._grants import Grants
from ditto_activities._engine.stores._receipts import Receipts
from ditto_activities._families import FAMILIES
from ditto_cli._main import _dittoctl
from ditto_runtime._client import TaskOptions
from ditto_runtime._components import Components
from ditto_runtime._firings import INHERIT_ID
from ditto_runtime._function_tool import ToolOptions
from ditto_runtime._internal import Difference, Refused, Reply, RunSummary
from ditto_runtime._listing import TaskFilter
from ditto_runtime._store_nodes import ContextNodes, MemoryNodes

_PACKAGES = ("ditto_runtime", "ditto_workflows", "ditto_activities", "ditto_dev", "ditto_cli")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
# What users reach through a public name, without importing it.
_REACHED = {
    "ditto_runtime.Builder.memory": MemoryNodes,
    "ditto_runtime.Builder.context": ContextNodes,
    "ditto_runtime.Ditto.start(**)": TaskOptions,
    "ditto_runtime.Ditto.tasks(**)": TaskFilter,
    "ditto_runtime.tool(**)": ToolOptions,
    "ditto_runtime.ModelStep.reply()": Reply,
    "ditto_runtime.ModelStep.refused()": Refused,
    "ditto_runtime.Rehearsal.differences()": Difference,
    "ditto_runtime.Rehearsal.recorded()": RunSummary,
    "ditto_activities.ModelProfile.price()": Price,
    "ditto_activities.Settings.tenant_caps()": TenantCap,
    "ditto_activities.Stores.receipts()": Receipts,
    "ditto_activities.Stores.grants()": Grants,
}
_MADE_BY_THE_LIBRARY = (
    "Builder",
    "Embedded",
    "FunctionTool",
    "Graph",
    "Ref",
    "Stores",
    "TaskHandle",
    "TaskStopped",
)
_HOOKS = ("__post_init__", "__getstate__", "__pydantic_init_subclass__")


def differences(saved, now):
    """Give the breaks, and the additions."""
    changed = {name: was for name, was in saved.items() if now.get(name, was) != was}
    widened = [name for name, was in changed.items() if _takes_more(name, was, now[name])]
    breaks = [f"removed {name}" for name in saved if name not in now]
    breaks += [
        f"changed {name}: {was} -> {now[name]}" for name, was in changed.items() if name not in widened
    ]
    return breaks, [f"added {name}" for name in now if name not in saved] + [f"widened {n}" for n in widened]


def _takes_more(name, was, now):
    """Say whether it only gained `**options`, values of a `Literal`, or optional or repeatable arguments."""
    if literal := re.fullmatch(r"(Literal\[[^]]+)(](?: = \w+)?)", was):
        return now.startswith(f"{literal[1]}, ") and now.count("]") == 1 and now.endswith(literal[2])
    if not name.isalpha():
        return re.sub(r", \*\*\w+: Unpack\[\w+\]", "", now) == was
    if not all(re.fullmatch(r"[A-Z_]+(\.\.\.)?\??", each) for each in f"{was} {now}".split()):
        return False
    old, new = was.split(), now.split()
    # Before the last place, an argument that became optional or repeatable would take the next one's value.
    kept = old[:-1] == new[: len(old[:-1])] and len(new) >= len(old)
    if kept and old:
        last = new[len(old) - 1]
        kept = all(mark in last for mark in ("...", "?") if mark in old[-1])
        kept = kept and last.strip(".?") == old[-1].strip(".?")
    return kept and all(each.endswith("?") for each in new[len(old) :])


def api():
    entries = {}
    for module in _modules(_PACKAGES, lambda name: "._" not in name):
        for name in getattr(module, "__all__", ()):
            entries |= _describe(f"{module.__name__}.{name}", getattr(module, name))
    for path, kind in _REACHED.items():
        entries |= _class(path, kind)
    return entries


def names():
    found = Components().add(FAMILIES)
    entries = {f"workflow {name}": "" for name in found.workflows}
    entries |= {f"tool {name}": tool.effect for name, tool in found.tools.items()}
    entries |= {f"activity {node.name} {node.operation or ''}".strip(): "" for node, _ in HANDLERS}
    entries[f"activity {INHERIT_ID}"] = ""
    # Handlers are set while a workflow runs, under names that are module constants.
    for module in _modules(_PACKAGES[:2], lambda _: True):
        for value in vars(module).values():
            if (
                isinstance(value, str)
                and re.fullmatch(r"ditto\.[a-z_.]+", value)
                and value not in found.workflows
            ):
                entries[f"update, signal or query {value}"] = ""
    return entries


def cli():
    entries, context = {}, click.Context(_dittoctl)
    for name in _dittoctl.list_commands(context):
        parameters = _dittoctl.get_command(context, name).params
        arguments = [each for each in parameters if isinstance(each, click.Argument)]
        needed = [each.opts[0] for each in parameters if each.required and each not in arguments]
        shapes = [
            f"{each.name.upper()}{'...' * (each.nargs != 1)}{'?' * (not each.required)}" for each in arguments
        ]
        entries[name] = " ".join([*shapes, *needed])
        for option in (each for each in parameters if each not in arguments):
            kind = "flag" if option.is_flag else "value, repeatable" if option.multiple else "value"
            if isinstance(option.default, str | int | float) and not option.is_flag:
                kind += f", default {option.default}"
            entries |= {f"{name} {flag}": kind for flag in [*option.opts, *option.secondary_opts]}
            entries |= {
                f"{name} {option.opts[-1]} {choice}": "choice"
                for choice in getattr(option.type, "choices", ())
            }
    return entries


PARTS = (api, names, cli)


def _modules(packages, wanted):
    for name in filter(wanted, packages):
        yield (module := importlib.import_module(name))
        inside = pkgutil.iter_modules(getattr(module, "__path__", []), f"{name}.")
        yield from _modules([each.name for each in inside], wanted)


def _describe(path, value):
    if inspect.isclass(value) and _is_ours(value):
        return _class(path, value)
    if inspect.isfunction(function := inspect.unwrap(value)):
        return _signatures(path, _definitions(function))
    if isinstance(value, Mapping):
        return {path: "mapping"} | {f"{path}[{key}]": type(each).__name__ for key, each in value.items()}
    if type(value).__module__ in ("typing", "types"):
        return {path: "type"}
    return {path: repr(value) if isinstance(value, str | int) else type(value).__name__}


def _is_ours(value):
    return value.__module__.startswith(_PACKAGES)


@functools.cache
def _source(module):
    return ast.parse(inspect.getsource(sys.modules[module])).body


def _definitions(value):
    """There are several for a function with overloads, and none for a class that a call has made."""
    return [node for node in _source(value.__module__) if getattr(node, "name", None) == value.__name__]


def _class(path, kind):
    required = [name for name, field in getattr(kind, "model_fields", {}).items() if field.is_required()]
    entries = {path: f"class, requires {', '.join(sorted(required))}" if required else "class"}
    is_made = kind.__name__ in _MADE_BY_THE_LIBRARY or kind in _REACHED.values()
    for base in filter(_is_ours, reversed(kind.__mro__)):
        body = [node for definition in _definitions(base) for node in definition.body]
        for node in body:
            if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
                entries[f"{path}.{node.target.id}"] = ast.unparse(node).partition(": ")[2]
            elif isinstance(node, _FUNCTIONS) and (not node.name.startswith("_") or node.name.endswith("__")):
                overloads = [each for each in body if getattr(each, "name", None) == node.name]
                if node.name not in (*_HOOKS, "__init__" if is_made else None):
                    entries |= _signatures(f"{path}.{node.name}", overloads)
                for target in ast.walk(node) if node.name == "__init__" else ():
                    is_set = isinstance(target, ast.Attribute) and isinstance(target.ctx, ast.Store)
                    if is_set and not target.attr.startswith("_"):
                        entries.setdefault(f"{path}.{target.attr}", "attribute")
    return entries


def _signatures(path, overloads):
    entries, shapes = {}, []
    for node in overloads:
        given = node.args
        keywords = list(zip(given.kwonlyargs, given.kw_defaults, strict=True))
        for keyword, default in keywords:
            if default is not None:
                entries[f"{path}({keyword.arg}=)"] = f"{ast.unparse(keyword)} = {ast.unparse(default)}"
        needed = [keyword for keyword, default in keywords if default is None]
        fixed = ast.arguments(
            given.posonlyargs,
            given.args,
            given.vararg,
            needed,
            [None] * len(needed),
            given.kwarg,
            given.defaults,
        )
        returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
        shapes.append(f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}({ast.unparse(fixed)}){returns}")
    return entries | {path: " | ".join(shapes)}
