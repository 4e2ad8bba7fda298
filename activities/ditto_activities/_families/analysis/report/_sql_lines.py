"""Breaks SQL that is written on one line before each clause, so that a person can read it."""

from ..data.sql._tokens import statements

_CLAUSES = {"SELECT", "FROM", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "UNION", "EXCEPT", "INTERSECT"}
_JOINS = {"LEFT", "RIGHT", "FULL", "INNER", "CROSS", "NATURAL", "OUTER", "JOIN"}
_WIDTH = 80


def readable(sql: str) -> str:
    """Only white space between tokens changes."""
    if "\n" in sql.strip() or len(sql) <= _WIDTH:
        return sql
    text, copied, is_query = "", 0, [True]  # For each open bracket, whether it holds a query.
    for tokens in statements(sql):
        for at, token in enumerate(tokens):
            before = tokens[at - 1].key if at else ""
            after = tokens[at + 1].key if at + 1 < len(tokens) else ""
            starts = token.key in _CLAUSES or (token.key in _JOINS and before not in _JOINS and after != "(")
            is_long = before == "," and len(text.rpartition("\n")[2]) + token.start - copied > _WIDTH // 2
            if at and is_query[-1] and ((starts and before not in (".", "DISTINCT")) or is_long):
                indent = "  " * (2 * sum(is_query) - 1 - starts)
                text, copied = f"{text}{sql[copied : token.start].rstrip()}\n{indent}", token.start
            if token.text == "(":
                is_query.append(after in ("SELECT", "WITH"))
            elif token.text == ")" and len(is_query) > 1:
                is_query.pop()
    return text + sql[copied:]
