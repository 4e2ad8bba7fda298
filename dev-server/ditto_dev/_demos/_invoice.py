"""The invoice example of the code modes: three files, and model-written replies about them."""

import hashlib
from pathlib import Path
from typing import Any

from .._scripted import Reply, ScriptedRequest

README = """\
# Invoice

`invoice_total(items)` adds up `quantity * unit_cents` over a list of items, and leaves the list as it was.

It raises `ValueError` for a negative or fractional value, and for any value, line or total above 2**53 - 1.
"""

TESTS = """\
import copy

import pytest

from invoice import invoice_total

LIMIT = 2**53 - 1


def items(*pairs):
    return [{"quantity": quantity, "unit_cents": cents} for quantity, cents in pairs]


def refused(*pairs):
    with pytest.raises(ValueError):
        invoice_total(items(*pairs))


def test_quantities():
    assert invoice_total(items((3, 200), (2, 125))) == 850


def test_empty_list():
    assert invoice_total([]) == 0


def test_negatives():
    refused((-1, 100))
    refused((1, -100))


def test_fractions():
    refused((1.5, 100))
    refused((1, 99.9))


def test_oversized_input():
    refused((LIMIT + 1, 0))
    refused((0, LIMIT + 1))


def test_oversized_arithmetic():
    refused((2, LIMIT))
    refused((1, LIMIT), (1, 1))


def test_unchanged_input():
    given = items((2, 50), (1, 10))
    original = copy.deepcopy(given)
    invoice_total(given)
    assert given == original
"""

SOLUTION = """\
LIMIT = 2**53 - 1


def _checked(value):
    if type(value) is not int or not 0 <= value <= LIMIT:
        raise ValueError(f"{value!r} is not a whole number from 0 to {LIMIT}")
    return value


def invoice_total(items):
    total = 0
    for item in items:
        quantity, unit_cents = _checked(item["quantity"]), _checked(item["unit_cents"])
        total = _checked(total + quantity * unit_cents)
    return total
"""
FAULT = "total = _checked(total + unit_cents)"
FAULT_LINE = 14
FAULTY = SOLUTION.replace("total + quantity * unit_cents", "total + unit_cents")
STUB = "def invoice_total(items):\n    raise NotImplementedError\n"

INSTRUCTIONS = {
    "code_search": "Where is invoice_total defined?",
    "code_generation": "Implement invoice_total as the README describes.",
    "code_modification": "Fix invoice_total, which ignores quantities.",
    "execution": "Get the invoice tests to pass, and report the run.",
    "diagnosis": "Why do the invoice tests fail?",
    "code_review": "Review invoice.py against the README.",
}
_REVIEWS = ("diagnosis", "code_review")


def module(mode: str) -> str:
    """Give `invoice.py` as the mode finds it."""
    return STUB if mode == "code_generation" else FAULTY


def write_example(mode: str, folder: Path) -> list[Path]:
    files = {"invoice.py": module(mode), "test_invoice.py": TESTS, "README.md": README}
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return [folder / name for name in files]


def patch(path: str, before: str, content: str) -> dict[str, Any]:
    edit = {"path": path, "expected_sha256": hashlib.sha256(before.encode()).hexdigest(), "content": content}
    return {"tool": "code_patch", "arguments": {"edits": [edit]}}


def reply(mode: str, request: ScriptedRequest) -> Reply:
    """Answer as a model that gets it right."""
    if request.schema_name != "Plan":
        return _explanation(mode)
    if mode == "code_search":
        return {"tool": "repository_search", "arguments": {"query": "def invoice_total"}}
    return patch("invoice.py", module(mode), SOLUTION)


def _explanation(mode: str) -> dict[str, Any]:
    issues = []
    cited: dict[str, str | int]
    if mode == "code_search":
        summary = "invoice_total is defined in invoice.py."
        text, cited = "It starts on line 10.", {"/matches/0/path": "invoice.py", "/matches/0/line": 10}
    elif mode in _REVIEWS:
        summary = "invoice_total adds each unit price once, whatever the quantity."
        text, cited = "2 of the 7 tests fail.", {"/tests_failed": 2, "/tests_run": 7}
        place = {"path": "invoice.py", "line": FAULT_LINE, "quote": FAULT, "severity": "high"}
        issues = [place | {"reason": "The quantity is never used.", "fix": "Add quantity * unit_cents."}]
    else:
        failed = 7 if mode == "code_generation" else 2
        summary = "invoice_total now multiplies each unit price by its quantity, and checks every value."
        text = f"All 7 tests pass. Before the change, {failed} failed."
        cited = {"/tests_passed": 7, "/tests_failed_before": failed}
    evidence = [{"pointer": pointer, "value": value} for pointer, value in cited.items()]
    return {"summary": summary, "insights": [{"text": text, "evidence": evidence}], "issues": issues}
