"""How to read the user's files, and what the reader made of them."""

from typing import Literal

from pydantic import Field

from ditto_runtime import Value

ColumnType = Literal["integer", "real", "text", "date", "datetime", "blob", "any"]


class ReadOptions(Value):
    """What a file cannot settle by itself. Each field is the command-line flag of the same name."""

    encoding: str | None = None
    delimiter: str | None = None
    """One character, or `comma`, `semicolon`, `tab` or `pipe`."""
    header_row: int | None = Field(default=None, ge=0)
    """The header's row as a spreadsheet numbers it, or 0 if there is no header."""
    sheet: str | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal["point", "comma"] | None = None
    text: tuple[str, ...] = ()
    """Columns, as `COLUMN` or `TABLE.COLUMN`, whose cells are kept exactly as written."""


class Decision(Value):
    """One thing that the reader chose or changed, as a sentence for the report."""

    table: str
    column: str | None = None
    text: str


class ColumnInfo(Value):
    """A column's name in SQL, its header as written, and the sign (`€`, `%`) that its numbers carried."""

    name: str
    header: str
    type: ColumnType
    unit: str | None = None


class TableInfo(Value):
    """A table or view in the loaded database. `rows` is None for a view, which is never run to count it."""

    name: str
    source: str
    kind: Literal["table", "view"] = "table"
    rows: int | None
    columns: tuple[ColumnInfo, ...]
    decisions: tuple[Decision, ...] = ()
