"""Writes the number for each `{/pointer}` or `{formula(...)}` in a model's text."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal

from .._catalog import Scalar
from . import _words as words
from ._cells import Cell, Cells
from ._formulas import FUNCTIONS, Formula, parse_formula
from ._units import CURRENCY, Unit, plain_number, write

References = dict[tuple[int, int], str]
"""By span of a text, the reference whose value the product wrote there."""

_REFERENCE = re.compile(rf"\{{\{{? ?(/[^{{}}\n]*?|(?:{'|'.join(FUNCTIONS)})\(/[^{{}}\n]*\)) ?\}}\}}?")


def resolve(reference: str, cells: Cells) -> Cell | Formula | None:
    return cells.by_pointer.get(reference) or parse_formula(reference, cells)


def fill(text: str, values: Mapping[str, Scalar], cells: Cells) -> tuple[str, References, list[str]]:
    """Give the text with its values written in, where they are, and the references that lead nowhere."""
    roots = {pointer.split("/")[1] for pointer in values if pointer} | {"rows"}
    written, spans, unknown, last = "", {}, [], 0
    for match in _REFERENCE.finditer(text):
        written, last, reference = written + text[last : match.start()], match.end(), match[1]
        target = resolve(reference, cells)
        number = target.value() if isinstance(target, Formula) else target.value if target else None
        if isinstance(value := values.get(reference), str):
            piece = value
        elif target and number is not None:
            piece = _number(number, target.unit, written[-40:], text[last : last + 12])
        elif reference in values:
            piece = json.dumps(value)
        else:
            # As in /users{/id}.
            is_template = reference.startswith("/") and reference.split("/")[1] not in roots
            unknown += [] if is_template else [reference]
            written += match[0]
            continue
        spans[len(written), len(written) + len(piece)] = reference
        written += piece
    return written + text[last:], spans, unknown


def _number(value: Decimal, unit: Unit, before: str, after: str) -> str:
    """Leave out what the model has written beside the reference: a sign of the unit, or a word for the minus."""
    verbs = list(words.TREND.finditer(before))
    if verbs and verbs[-1]["down"] and words.BY.fullmatch(before[verbs[-1].end() :]):
        value = abs(value)
    if words.PERCENT.match(after):
        return plain_number(
            value * 100 if unit.kind == "fraction" or (not unit.kind and abs(value) <= 1) else value
        )
    if words.CENTS.match(after):
        return plain_number(value.scaleb(unit.power + 2))
    has_sign = any(found.end() == len(before.rstrip()) for found in CURRENCY.finditer(before))
    if has_sign or CURRENCY.match(after.lstrip()):
        return write(value, unit._replace(kind="money", currency="$")).replace("$", "")
    return write(value, unit)
