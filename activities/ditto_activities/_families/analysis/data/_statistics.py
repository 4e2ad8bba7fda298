"""The statistics of one column, from one pass over its distinct values in order.

Sums are exact, in decimal arithmetic on each number's shortest spelling, which is how a file wrote it. So no
variance suffers from cancellation, and every platform gives the same digits.
"""

import heapq
import math
import re
import sqlite3
from bisect import bisect_right
from decimal import Decimal, localcontext
from typing import Any

TOP_VALUES = 10
_BINS = 10
_TEXT_SHOWN = 200
_EXACT_DIGITS = 1400  # The squares of the largest and the smallest double lie about 1,300 digits apart.
_DATE = re.compile(r"\d{4}-[01]\d-[0-3]\d([T ][0-2]\d:[0-5]\d[\d:.]*(?:Z|[+-][\d:]+)?)?")
_QUARTILES = {"q1": 1, "median": 2, "q3": 3}
_NUMERIC = ("sum", "mean", "stdev", *_QUARTILES)

Number = int | float


def finite(column: str) -> str:
    """Write the SQL for a column's value if it is a finite number, and otherwise NULL."""
    return f"CASE WHEN +{column} > -9e999 AND +{column} < 9e999 THEN +{column} END"


def bin_edges(low: Number, high: Number, bins: int, *, whole: bool) -> list[Number]:
    """Return round edges for about `bins` equal bins. Each bin holds its lower edge and not its upper one."""
    start, end = Decimal(repr(low)), Decimal(repr(high))
    rough = (end - start) / bins or Decimal(1).scaleb(start.adjusted())
    steps = (Decimal(factor).scaleb(rough.adjusted()) for factor in (1, 2, 5, 10))
    step = min(steps, key=lambda step: max(step / rough, rough / step))
    step = max(step, Decimal(1)) if whole else step
    if whole and low == high:
        step = Decimal(1)
    edges = [step * index for index in range(math.floor(start / step), math.floor(end / step) + 2)]
    found: list[Number] = sorted({int(edge) if whole else float(edge) for edge in edges})
    usable = len(found) > 1 and found[0] <= low and math.isfinite(found[-1] - found[0])
    return found if usable else [low, high]


def bin_of(edges: list[Number], value: Number) -> int:
    return min(bisect_right(edges, value), len(edges) - 1) - 1


def describe_column(db: sqlite3.Connection, table: str, column: str, rows: int) -> dict[str, Any]:
    """Describe a column. `table` and `column` are quoted. Whatever is undefined is None."""
    present, count, low, high, reals = db.execute(
        f"SELECT count(v), count(n), min(n), max(n), total(typeof(n) = 'real')"
        f" FROM (SELECT {column} AS v, {finite(column)} AS n FROM {table})"
    ).fetchone()
    numbers = _Numbers(count, low, high, whole=not reals) if count else None
    kinds: set[str] = {"real" if reals else "integer"} if count else set()
    top: list[tuple[int, int, Any]] = []
    first = last = None
    distinct = 0
    groups = db.execute(
        f"SELECT +{column} COLLATE BINARY AS v, count(*) FROM {table} WHERE {column} IS NOT NULL"
        " GROUP BY 1 ORDER BY 1"
    )
    with localcontext(prec=_EXACT_DIGITS):
        for distinct, (value, times) in enumerate(groups, 1):
            if len(top) < TOP_VALUES:
                heapq.heappush(top, (times, -distinct, value))
            elif times > top[0][0]:
                heapq.heapreplace(top, (times, -distinct, value))
            if type(value) is str:
                first, last = value if first is None else first, value
                if "text" not in kinds:
                    date = _DATE.fullmatch(value)
                    kinds.add("text" if not date else "datetime" if date[1] else "date")
            elif type(value) is bytes:
                kinds.add("blob")
            elif numbers and math.isfinite(value):
                numbers.add(value, times)
            else:
                kinds.add("real")
        summary = numbers.summary() if numbers else dict.fromkeys(_NUMERIC)
    return {
        "type": _type(kinds),
        "missing": rows - present,
        "distinct": distinct,
        "min": low if count else _shown(first),
        "max": high if count else _shown(last),
        **summary,
        "non_numeric": present - count if count else None,
        "top_values": [{"value": _shown(value), "count": n} for n, _, value in sorted(top, reverse=True)],
        "distribution": numbers.distribution() if numbers else [],
    }


class _Numbers:
    """Takes `count` finite numbers in ascending order."""

    def __init__(self, count: int, low: Number, high: Number, *, whole: bool) -> None:
        self._count, self._whole = count, whole
        self._edges = bin_edges(low, high, _BINS, whole=whole)
        self._bins = [0] * (len(self._edges) - 1)
        self._sum: Decimal | int = 0
        self._squares: Decimal | int = 0
        self._seen = 0
        ranks = {(count - 1) * quarter // 4 + after for quarter in _QUARTILES.values() for after in (0, 1)}
        self._wanted = sorted(ranks, reverse=True)
        self._at_rank: dict[int, Decimal] = {}

    def add(self, value: Number, times: int) -> None:
        exact = value if isinstance(value, int) else Decimal(repr(value))
        part = exact * times
        self._sum += part
        self._squares += part * exact
        self._bins[bin_of(self._edges, value)] += times
        self._seen += times
        while self._wanted and self._wanted[-1] < self._seen:
            self._at_rank[self._wanted.pop()] = Decimal(exact)

    def summary(self) -> dict[str, Number | None]:
        n, total = self._count, Decimal(self._sum)
        spread = max(n * self._squares - total * total, Decimal(0))
        return {
            "sum": int(total) if self._whole else _float(total),
            "mean": _float(total / n),
            "stdev": _float((spread / (n * (n - 1))).sqrt()) if n > 1 else None,
            **{name: self._quartile(quarter) for name, quarter in _QUARTILES.items()},
        }

    def distribution(self) -> list[dict[str, Number]]:
        return [
            {"low": low, "high": high, "count": count}
            for low, high, count in zip(self._edges, self._edges[1:], self._bins, strict=False)
        ]

    def _quartile(self, quarter: int) -> float | None:
        rank, part = divmod((self._count - 1) * quarter, 4)
        below = self._at_rank[rank]
        return _float(below + (self._at_rank[rank + 1] - below) * part / 4 if part else below)


def _type(kinds: set[str]) -> str:
    for kind, covers in (("real", {"integer"}), ("datetime", {"date"}), ("text", {"date", "datetime"})):
        if kind in kinds:
            kinds = kinds - covers
    return "empty" if not kinds else "mixed" if len(kinds) > 1 else min(kinds)


def _float(value: Decimal) -> float | None:
    return float(value) if math.isfinite(value) else None


def _shown(value: Any) -> Any:
    if isinstance(value, bytes):
        value = f"x'{value[:_TEXT_SHOWN].hex()}'"
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return f"{value[: _TEXT_SHOWN - 1]}…" if isinstance(value, str) and len(value) > _TEXT_SHOWN else value
