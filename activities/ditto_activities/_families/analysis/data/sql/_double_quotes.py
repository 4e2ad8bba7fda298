"""Tells a misspelt "column" from double-quoted text. SQLite silently reads both as text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal, NamedTuple

from ._tokens import Token

_EQUALITY = {"=", "==", "!=", "<>", "IS"}
_COMPARISON = _EQUALITY | {"<", "<=", ">", ">=", "LIKE", "GLOB", "MATCH", "REGEXP", "ESCAPE", "BETWEEN"}
_ARITHMETIC = {"+", "-", "*", "/", "%"}
_NOT_A_CALL = {"SELECT", "WITH", "PARTITION", "ORDER"}
_FORMAT_OR_MOMENT = re.compile(r"(?i)now$|\d{4}-\d\d-\d\d|.*%[-+,.\d]*[a-z]|[\[{]")

Place = Literal["column", "compared", "value"]


class Quoted(NamedTuple):
    """A double-quoted token, and what belongs in its place."""

    token: Token
    place: Place

    def is_mistake(self, columns: Iterable[str]) -> bool:
        """Given that SQLite read the token as text, tell whether a column was evidently meant."""
        name = self.token.name
        if self.place == "column":
            return True
        if self.place == "compared" and "_" not in name:
            return False
        return bool(get_close_matches(name.lower(), [column.lower() for column in columns], 1, 0.85))


@dataclass
class _Group:
    opener: str = ""
    is_list: bool = False
    is_compared: bool = False
    in_between: bool = False


def double_quoted(tokens: list[Token]) -> list[Quoted]:
    """Return the double-quoted tokens that could turn into text."""
    keys = ["", "", *(token.key for token in tokens), "", ""]
    groups = [_Group()]
    found = []
    after_values = False
    for at, token in enumerate(tokens, 2):
        key, before, after = keys[at], keys[at - 1], keys[at + 1]
        if key == "(":
            opener = "VALUES" if before == "," and after_values else before
            is_list = opener.isidentifier() and after not in _NOT_A_CALL
            groups.append(_Group(opener, is_list, keys[at - 2] in _COMPARISON))
        elif key == ")" and len(groups) > 1:
            after_values = groups.pop().opener == "VALUES"
        elif key == "BETWEEN":
            groups[-1].in_between = True
        elif key == "AND" and groups[-1].in_between:
            groups[-1].in_between = False
            keys[at] = "BETWEEN"
        elif token.kind == "quoted" and "." not in (before, after) and before not in ("AS", "JOIN"):
            found.append(Quoted(token, _place(token, keys[at - 2 : at + 3], groups[-1])))
    return found


def _place(token: Token, around: list[str], group: _Group) -> Place:
    earlier, before, _, after, later = around
    if before in _ARITHMETIC or after in _ARITHMETIC:
        return "column"
    if before in _COMPARISON or (earlier, before) == ("IS", "NOT") or (before, after) == ("WHEN", "THEN"):
        return "compared"
    if before in ("THEN", "ELSE", "->", "->>") or "||" in (before, after):
        return "value"
    if after in _EQUALITY and later.isidentifier() and later not in ("NULL", "NOT", "TRUE", "FALSE"):
        return "value"
    if group.is_list and before in ("(", ",") and after in (",", ")"):
        if group.opener in ("IN", "VALUES"):
            return "compared"
        if group.opener == "JSON_OBJECT" or (group.opener in ("LOWER", "UPPER") and group.is_compared):
            return "compared"
        if before == "," or _FORMAT_OR_MOMENT.match(token.name):
            return "value"
    return "column"
