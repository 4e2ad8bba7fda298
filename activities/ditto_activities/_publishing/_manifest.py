"""The manifest that every family's folder has."""

import json
from collections.abc import Iterable
from typing import Literal

from ditto_runtime import Value
from ditto_workflows import File

Kind = Literal["analysis", "job_recovery", "conversation"]

REPORT, MARKDOWN, MANIFEST = "report.json", "report.md", "report.manifest.json"
_RENDERERS: dict[Kind, str] = {
    "analysis": "8a322f5fab82964c",
    "job_recovery": "b7499a7c5208ddc8",
    "conversation": "2d589180278e7871",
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


def renderer(kind: Kind) -> str:
    """Name the layout of a kind's pages. The name stands for as long as the same record gives the same bytes."""
    return _RENDERERS[kind]


def pretty(value: object) -> bytes:
    return (json.dumps(value, ensure_ascii=False, indent=2, allow_nan=False) + "\n").encode()
