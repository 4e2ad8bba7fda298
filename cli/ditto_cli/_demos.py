"""How each family's demos are run. Every module here lists its own in `DEMOS`."""

import importlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ._options import Payload, TaskFlags
from ._output import Output


@dataclass(frozen=True)
class DemoCall:
    """What the user asked for. `folder` is --out."""

    out: Output
    flags: TaskFlags
    scenario: str | None
    folder: Path | None


@dataclass(frozen=True)
class Demo:
    """`run` returns what --json prints. The first of the `scenarios` is the default."""

    name: str
    summary: str
    run: Callable[[DemoCall], Awaitable[Payload]]
    scenarios: Sequence[str] = ()


def find_demos() -> dict[str, Demo]:
    families = ("analysis", "release", "crash", "jobs")
    modules = [importlib.import_module(f"ditto_cli._families.{name}._demos") for name in families]
    return {demo.name: demo for module in modules for demo in getattr(module, "DEMOS", ())}
