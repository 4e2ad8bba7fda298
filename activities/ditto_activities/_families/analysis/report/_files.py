"""The files that every data or code report has, beside those that its mode delivers."""

import hashlib
from collections.abc import Mapping

from ditto_activities._publishing._manifest import MANIFEST, MARKDOWN, REPORT, manifest, pretty
from ditto_activities._publishing._templates import page_template
from ditto_workflows import File
from ditto_workflows.analysis import Report

from . import _answer_page, _first_page
from ._markdown import render_markdown

HTML, RESULT = "report.html", "result.json"
RENDERERS = {1: "8a322f5fab82964c", 2: "answer-first-1"}
"""By the report's format."""


def report_files(report: Report, contents: Mapping[str, bytes]) -> dict[str, bytes]:
    """Give the report in its three forms, and the manifest. `contents` has the bytes of `embedded_files`."""
    written = {REPORT: pretty(report.model_dump(mode="json"))}
    # From the bytes, as a check will read them.
    written |= pages(Report.model_validate_json(written[REPORT]), contents)
    listed = [
        File(file=name, sha256=hashlib.sha256(data).hexdigest(), bytes=len(data))
        for name, data in written.items()
    ]
    files, failed = [*report.delivery.files, *listed], report.failure is not None
    return written | {
        MANIFEST: manifest("analysis", RENDERERS[report.format], report.task_id, files, provisional=failed)
    }


def pages(report: Report, contents: Mapping[str, bytes]) -> dict[str, bytes]:
    if report.format == 1:
        text = page = _first_page.compose(report, contents)
    else:
        text, page = _answer_page.compose(report, contents)
    # One file, which runs no script and asks for nothing.
    html = page_template(__package__, "report", page.theme).render(document=page) + "\n"
    return {MARKDOWN: render_markdown(text).encode(), HTML: html.encode()}
