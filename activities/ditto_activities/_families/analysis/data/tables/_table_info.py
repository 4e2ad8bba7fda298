"""What the reader made of a user's files."""

from typing import Literal

from ditto_runtime import Value

ColumnType = Literal["integer", "real", "text", "date", "datetime"]


class Decision(Value):
    """One thing that the reader chose or changed, as a sentence for the report."""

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
    columns: tuple[ColumnInfo, ...] = ()
    """Only of a table that was made from a CSV file or a sheet."""
    decisions: tuple[Decision, ...] = ()
