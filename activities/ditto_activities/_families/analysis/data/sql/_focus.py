"""Which tables a question is about, judged by its words. Shown every table, a small model joins them all."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ._schema import Table, sql_name

Joins = Mapping[tuple[str, str], str]
"""The condition that joins two tables, by their names in either order."""

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_]")
# Words that a question uses for its own grammar, whatever the tables are.
_STOP_WORDS = """a all an and are as at average by count each first for from has have id in is it last least list max
    min most name no not num number of on or order per result return sum than that the to top total value with"""
_MOST_TABLES = 3


def words(text: str) -> set[str]:
    return {re.sub(r"(?<=..)(ies|es|s|e|y)$", "", word.lower()) for word in _WORD.findall(text)}


def focus(question: str, tables: Sequence[Table], values: Mapping[str, Iterable[str]], joins: Joins) -> str:
    """Give a FROM clause with few tables that has the question's words, or nothing if that is in doubt.

    `values` are the question's phrases that are known to occur in each table.
    """
    asked = {word for word in words(question) - words(_STOP_WORDS) if not word.isdigit()}
    named = {table.name: words(table.name) & words(question) - words(_STOP_WORDS) for table in tables}
    covered = {
        table.name: named[table.name]
        | words(" ".join([*(column.name for column in table.columns), *values.get(table.name, ())])) & asked
        for table in tables
    }
    path: list[str] = []
    clause, left = "", set().union(*covered.values())
    while left:
        best = max(
            covered,
            key=lambda name: (
                len(covered[name] & left),
                len(named[name]) / max(len(words(name)), 1),
                any((name, other) in joins for other in path),
            ),
        )
        left -= covered[best]
        if not path:
            path, clause = [best], f"FROM {sql_name(best)}"
            continue
        on = next((joins[old, best] for old in path if (old, best) in joins), None)
        if on is None or len(path) == _MOST_TABLES:
            return ""
        path.append(best)
        clause += f" JOIN {sql_name(best)} ON {on}"
    # A wrong hint does more harm than none.
    return clause if all(name in path for name in named if named[name] == words(name)) else ""
