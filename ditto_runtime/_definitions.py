"""Makes workflow classes for Graphs and for Loops that are declared as data."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, get_type_hints

from temporalio import workflow

from ._task import Task

InputT = TypeVar("InputT")


def define_workflow(
    name: str,
    body: Callable[[Any], Awaitable[Any]],
    home: dict[str, Any],
    suffix: str = "",
    base: type = object,
) -> Any:
    """Put a workflow class in a module's globals, `home`, from where the sandbox imports it by name."""

    async def run(self: object, argument: Any) -> Any:
        return await body(argument)

    hints = get_type_hints(body)
    class_name = "_Workflow_" + re.sub(r"[^A-Za-z0-9]", lambda match: f"_{ord(match[0]):x}", name) + suffix
    run.__annotations__ = {"return": hints.pop("return", Any), "argument": next(iter(hints.values()))}
    run.__module__, run.__qualname__ = home["__name__"], f"{class_name}.run"
    generated = type(class_name, (base,), {"run": workflow.run(run), "__module__": home["__name__"]})
    home[class_name] = workflow.defn(name=name)(generated)
    return generated


def define_loop(name: str, plan: Callable[[Task[InputT]], Awaitable[Any]], *, base: type = object) -> Any:
    """Make a workflow class from a function, for libraries that build Loops out of declarations.

    `plan` runs outside Temporal's sandbox, so it must keep no state between runs. The class inherits from
    `base`, whose constructor runs before any update or signal; `workflow.instance()` is that object.
    """
    return define_workflow(name, plan, globals(), f"_{id(plan):x}", base)
