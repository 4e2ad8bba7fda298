"""Pearson's correlation of each pair of columns, over the rows where both are numbers."""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._statistics import finite
from .sql._schema import quote

_CELLS_AT_ONCE = 200_000
_CANCELLATION = 1e-6

Floats = NDArray[np.float64]


def correlate(db: sqlite3.Connection, table: str, columns: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Take the quoted table and its numeric columns' statistics. `pearson` is None where it is undefined."""
    if len(columns) < 2:
        return []
    select = f"SELECT {', '.join(finite(quote(column['name'])) for column in columns)} FROM {table}"
    centre = np.array([column["mean"] for column in columns])
    scale = np.array([column["stdev"] or 1.0 for column in columns])

    def chunks() -> Iterator[Floats]:
        cursor = db.execute(select)
        while rows := cursor.fetchmany(_CELLS_AT_ONCE // len(columns)):
            yield np.array(rows, dtype=np.float64)

    pairs = list(combinations(range(len(columns)), 2))
    with np.errstate(all="ignore"):
        sums = sum(
            (_sums((chunk - centre) / scale) for chunk in chunks()), np.zeros((4, *[len(columns)] * 2))
        )
        found = {pair: _pearson(sums, *pair) for pair in pairs}
        varies = [bool(column["stdev"]) for column in columns]
        # The rows that a pair shares may lie far from the columns' means, where the sums lose their digits.
        imprecise = [
            (a, b) for a, b in pairs if found[a, b] is None and sums[0, a, b] > 1 and varies[a] and varies[b]
        ]
        if imprecise:
            found |= _recentred(chunks(), imprecise, scale)
    return [
        {"a": columns[a]["name"], "b": columns[b]["name"], "pearson": found[a, b], "n": int(sums[0, a, b])}
        for a, b in pairs
    ]


def _sums(values: Floats) -> Floats:
    """For each pair (a, b) of columns: the shared rows' count, and their sums of a, a² and ab."""
    present = (~np.isnan(values)).astype(np.float64)
    values = np.nan_to_num(values)
    return np.stack([present.T @ present, values.T @ present, (values**2).T @ present, values.T @ values])


def _pearson(sums: Floats, a: int, b: int, trust: float = _CANCELLATION) -> float | None:
    (n, sum_a, squares_a, product), (_, sum_b, squares_b, _) = sums[:, a, b], sums[:, b, a]
    spread_a, spread_b = squares_a - sum_a**2 / n, squares_b - sum_b**2 / n
    if not (n > 1 and spread_a > trust * squares_a and spread_b > trust * squares_b):
        return None
    r = float((product - sum_a * sum_b / n) / np.sqrt(spread_a) / np.sqrt(spread_b))
    return round(r, 6) + 0.0 if math.isfinite(r) else None


def _recentred(
    chunks: Iterator[Floats], pairs: list[tuple[int, int]], scale: Floats
) -> dict[tuple[int, int], float | None]:
    """Measure each pair from its own first row, so that a constant gives exactly zero."""
    origins: dict[tuple[int, int], Floats] = {}
    sums = {pair: np.zeros((4, 2, 2)) for pair in pairs}
    for chunk in chunks:
        for pair in pairs:
            both = chunk[:, pair]
            both = both[~np.isnan(both).any(axis=1)]
            if len(both):
                sums[pair] += _sums((both - origins.setdefault(pair, both[0].copy())) / scale[list(pair)])
    return {pair: _pearson(sums[pair], 0, 1, trust=0) for pair in pairs}
