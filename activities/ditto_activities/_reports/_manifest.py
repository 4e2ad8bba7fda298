"""The manifest that every family's folder has."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from importlib import resources
from typing import Literal

from ditto_runtime import Value
from ditto_workflows import File

Kind = Literal["analysis", "job_recovery", "conversation"]

REPORT, MARKDOWN, MANIFEST = "report.json", "report.md", "report.manifest.json"
_RENDERERS: dict[Kind, tuple[str, ...]] = {
    "analysis": (
        *(f"_reports/_{name}.py" for name in ("blocks", "diff", "document", "html", "layout", "markdown")),
        *("_reports/report.css", "_reports/report.html.jinja"),
    ),
    "job_recovery": ("_jobs/_wording.py",),
    "conversation": ("_conversation/_page.py",),
}


class Manifest(Value):
    """Every other file that a task has delivered to the folder."""

    format: Literal[1] = 1
    kind: Kind
    task_id: str
    renderer: str
    """Pages can be made again, byte for byte, only by the renderer that made them."""
    files: tuple[File, ...]


def manifest(kind: Kind, task_id: str, files: Iterable[File]) -> bytes:
    made = Manifest(kind=kind, task_id=task_id, renderer=renderer(kind), files=tuple(files))
    return pretty(made.model_dump(mode="json"))


@cache
def renderer(kind: Kind) -> str:
    """Hash the renderer's own source. A version number would be wrong whenever someone forgot to raise it."""
    package = resources.files("ditto_activities")
    parts = [package.joinpath(name).read_bytes() for name in ("_markup.py", *_RENDERERS[kind])]
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]


def pretty(value: object) -> bytes:
    return (json.dumps(value, ensure_ascii=False, indent=2, allow_nan=False) + "\n").encode()
