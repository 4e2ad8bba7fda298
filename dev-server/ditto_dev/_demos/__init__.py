"""The bundled examples' sources and scripted replies. A module lists its analysis demos in `DEMOS`."""

import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ditto_workflows.analysis import Mode

from .._scripted import Script


@dataclass(frozen=True)
class AnalysisDemo:
    """One run of one mode on sample files."""

    name: str
    summary: str
    mode: Mode
    write: Callable[[Path], Sequence[Path]]
    """Writes the sources into a folder, with the same bytes each time so that a task can be resumed."""
    script: Script
    """The model's replies if none is configured. A function of the request also serves a resumed task."""
    request: Mapping[str, Any] = field(default_factory=dict)
    """Fields of the `Request`, other than its sources."""
    components: Sequence[object] = ()


def analysis_demos() -> list[AnalysisDemo]:
    modules = [importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
    return [
        demo for module in modules for demo in getattr(module, "DEMOS", ()) if isinstance(demo, AnalysisDemo)
    ]
