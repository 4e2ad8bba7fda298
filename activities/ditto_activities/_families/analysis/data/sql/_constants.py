"""Finds columns whose values are written in the SQL itself, as in `SELECT 42 AS revenue FROM orders`."""

from collections.abc import Iterator

from ._tokens import Token, statements

_LIST_ENDS = {"FROM", "WHERE", "GROUP", "ORDER", "LIMIT", "UNION", "INTERSECT", "EXCEPT"}
_COUNT_ROWS = {"COUNT", "SUM", "TOTAL", "OVER"}
_CAST_WORDS = {"AS", "REAL", "INT", "INTEGER", "NUMERIC", "FLOAT"}


def constant_names(sql: str) -> set[str]:
    """Give, in lower case, the name of each selected expression that refers to no column and counts no rows."""
    names = set()
    for tokens in statements(sql):
        for item in _selected(tokens):
            name, last = sql[item[0].start : item[-1].end], item[-1]
            is_name = last.kind != "sign" and not last.text[0].isdigit()
            if is_name and len(item) > 1 and (item[-2].kind != "sign" or item[-2].text in ")?"):
                name, item = last.name, item[: -2 if item[-2].key == "AS" else -1]
            if _is_constant(item):
                names.add(name.lower())
    return names


def _selected(tokens: list[Token]) -> Iterator[list[Token]]:
    for start in (at + 1 for at, token in enumerate(tokens) if token.key == "SELECT"):
        depth, item = 0, list[Token]()
        for token in tokens[start:]:
            depth += token.nesting
            if depth < 0 or (depth == 0 and token.key in _LIST_ENDS):
                break
            if depth == 0 and token.text == ",":
                yield from filter(None, [item])
                item = []
            elif item or token.key not in ("DISTINCT", "ALL"):
                item.append(token)
        yield from filter(None, [item])


def _is_constant(item: list[Token]) -> bool:
    has_value = False
    for at, token in enumerate(item, 1):
        is_call = at < len(item) and item[at].text == "("
        if token.text == "?" or token.text[0].isdigit():
            has_value = True
        elif token.key in _COUNT_ROWS or not (token.kind == "sign" or is_call or token.key in _CAST_WORDS):
            return False
    return has_value
