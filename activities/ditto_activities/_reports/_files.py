"""The files that every report folder has, beside those that its mode delivers."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Literal

from ditto_runtime import Value
from ditto_workflows.analysis import File, Report

REPORT, MARKDOWN, HTML, MANIFEST = "report.json", "report.md", "report.html", "report.manifest.json"
RESULT = "result.json"
_RENDERER = (
    *("_blocks.py", "_diff.py", "_document.py", "_html.py", "_layout.py", "_markdown.py"),
    *("report.css", "report.html.jinja"),
)


class Manifest(Value):
    """The hashes that report.json cannot hold: its own, and those of the pages made from it."""

    format: Literal[1] = 1
    renderer: str
    """Pages can be made again, byte for byte, only by the renderer that made them."""
    files: tuple[File, ...]


def report_files(report: Report, contents: Mapping[str, bytes]) -> dict[str, bytes]:
    """Give the report in its three forms, and their manifest. `contents` has the bytes of `embedded_files`."""
    written = {REPORT: pretty(report.model_dump(mode="json"))}
    # From the bytes, as a check will read them.
    written |= pages(Report.model_validate_json(written[REPORT]), contents)
    listed = [
        File(file=name, sha256=hashlib.sha256(data).hexdigest(), bytes=len(data))
        for name, data in written.items()
    ]
    return written | {
        MANIFEST: pretty(Manifest(renderer=renderer(), files=tuple(listed)).model_dump(mode="json"))
    }


def pages(report: Report, contents: Mapping[str, bytes]) -> dict[str, bytes]:
    from ._document import compose
    from ._html import render_html
    from ._markdown import render_markdown

    document = compose(report, contents)
    return {MARKDOWN: render_markdown(document).encode(), HTML: render_html(document).encode()}


@cache
def renderer() -> str:
    """Hash the renderer's own source. A version number would be wrong whenever someone forgot to raise it."""
    package = files("ditto_activities")
    parts = [package / "_markup.py", *(package / "_reports" / name for name in _RENDERER)]
    return hashlib.sha256(b"\0".join(part.read_bytes() for part in parts)).hexdigest()[:16]


def pretty(value: object) -> bytes:
    return (json.dumps(value, ensure_ascii=False, indent=2, allow_nan=False) + "\n").encode()
