"""Joins that nobody declared. CSV files have no foreign keys, and many databases leave them out."""

import re
import sqlite3
from collections.abc import Iterable, Iterator

from ._schema import Table, quote

_VALUES_TRIED = 200
_SHARE_FOUND = 0.8
_GENERIC_NAMES = ("id", "name", "key", "code", "title", "description", "value", "date")


def columns_matching_by_name(child: Table, parent: Table) -> Iterator[tuple[str, str]]:
    """Yield pairs of columns whose names suggest a join: `orders.shop_id` with `shops.id`, then equal names."""
    if child is parent:
        return
    theirs = {_normalized(column.name): column.name for column in parent.columns}
    ours = {_normalized(column.name): column.name for column in child.columns}
    for name, key in _key_names(parent.name).items():
        if name in ours and key in theirs:
            yield ours[name], theirs[key]
    # Every table has an id or a name of its own.
    yield from ((ours[name], theirs[name]) for name in ours if name in theirs and name not in _GENERIC_NAMES)


def candidates(child: Table, tables: Iterable[Table]) -> list[tuple[str, Table, str]]:
    """List `(column, parent, key)`, those first whose column is named after the parent."""
    own = _key_names(child.name)
    found = [
        (column, parent, key)
        for parent in tables
        if not any(link.table.lower() == child.name.lower() for link in parent.foreign_keys)
        for column, key in columns_matching_by_name(child, parent)
        if _normalized(column) not in own
    ]
    return sorted(
        found, key=lambda link: (_normalized(link[0]) not in _key_names(link[1].name), link[1].name)
    )


def values_match_key(db: sqlite3.Connection, child: str, column: str, parent: str, key: str) -> bool:
    """Tell whether `key` identifies the parent's rows, and holds most of the column's first values."""
    column, child, key, parent = map(quote, (column, child, key, parent))
    tried = f"SELECT DISTINCT {column} AS v FROM {child} WHERE {column} IS NOT NULL LIMIT {_VALUES_TRIED}"
    (unique,) = db.execute(
        f"SELECT count(*) > 1 AND count(DISTINCT {key}) = count(*) AND max(typeof({key}) = 'real') = 0 FROM {parent}"
    ).fetchone()
    if not unique:
        return False
    (share,) = db.execute(f"SELECT avg(v IN (SELECT {key} FROM {parent})) FROM ({tried})").fetchone()
    return bool(share and share >= _SHARE_FOUND)


def _key_names(table: str) -> dict[str, str]:
    """Map what others would call this table's key to what it might call it itself."""
    table = _normalized(table)
    stems = (table, table.removesuffix("s"), table.removesuffix("es"), re.sub("ies$", "y", table))
    return {stem + key: key for key in ("id", "key", "code", "name") for stem in stems}


def _normalized(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
