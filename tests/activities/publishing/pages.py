"""Reports made without a workflow, and text that tries to be more than text."""

import hashlib

from jsonpointer import resolve_pointer

from ditto_activities._families.analysis.report._files import report_files
from ditto_activities._publishing._manifest import pretty
from ditto_workflows.analysis import Report

HOSTILE = [
    "<script>document.title = 'ran'</script>",
    '"><img src=x onerror="document.title = \'ran\'">',
    "</td></table></style><!--",
    "[link](javascript:alert(1)) ![](x.png) {{ 7 * 7 }} &amp;",
    "| a | `b` | **c** \\",
]


def make_report(result, pointers=(), *, text="A finding.", issues=(), files=None, **fields):
    """Give every file of a report on `result`, whose model-written answer cites `pointers`."""
    files = {"result.json": pretty(result), **(files or {})}
    listed = [
        {"file": name, "sha256": hashlib.sha256(data).hexdigest(), "bytes": len(data)}
        for name, data in files.items()
    ]
    evidence = [{"pointer": pointer, "value": resolve_pointer(result, pointer)} for pointer in pointers]
    told = {"summary": text, "insights": [{"text": text, "evidence": evidence}], "issues": issues}
    plain = {
        "task_id": "t",
        "mode": "own",
        "instruction": text,
        "sources": [{"name": text, "kind": "file", "sha256": "0" * 64}],
        "notes": [text],
        "plan": {"tool": "own_tool", "arguments": {"sql": text}},
        "outcome": {"tool": "own_tool", "result": result, "files": listed, "notes": [text]},
        "interpretation": told | {"limitations": [text]},
        "delivery": {"files": listed},
    }
    return files | report_files(Report.model_validate(plain | fields), files)
