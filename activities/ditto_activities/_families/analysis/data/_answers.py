"""What the modes that answer in SQL share, and the results of a look, `query` and `interpretation`."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ditto_runtime import DittoError
from ditto_workflows.analysis._internal import Look, Metrics, Query

from .sql._constants import constant_names
from .sql._query import DENIED, Database, QueryLimits, QueryResult, run_query

MAX_METRICS = 20
_METRIC_LIMITS = QueryLimits(preview_bytes=32 * 1024)
_LOOK_LIMITS = QueryLimits(rows=20, preview_bytes=2000, cell_characters=200, seconds=15, csv_rows=21)


@dataclass
class Answer:
    """An outcome whose files are not yet stored. Each is text, or a path in the call's folder."""

    result: dict[str, Any]
    evidence: dict[str, Any] = field(default_factory=dict)
    files: dict[str, str | Path] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def look(database: Database, arguments: Look, _: Path) -> str:
    """Answer a short query by which a model learns what the data holds, before it plans."""
    try:
        found = run_query(database, arguments.sql, arguments.parameters, limits=_LOOK_LIMITS)
    except DittoError as error:
        # Models often begin with information_schema. Only an attempt to write ends the task.
        if error.code == "SQL_DENIED" and DENIED not in error.message:
            raise DittoError("SQL_ERROR", error.message) from None
        raise
    lines = [json.dumps(row, ensure_ascii=False) for row in [found.columns, *found.rows]]
    end = ["There is more, which is not shown."] if found.truncated else [] if found.rows else ["No rows."]
    return "\n".join([*lines, *end])


def query(database: Database, arguments: Query, folder: Path) -> Answer:
    csv = folder / "result.csv"
    found = run_query(database, arguments.sql, arguments.parameters, csv_path=csv)
    notes = list(_truncation(found, "The result", csv.name))
    if not found.tables:
        notes.append("The query reads no table, so its values come from the SQL text alone.")
    else:
        notes += constant_notes(arguments.sql, found.columns)
    return Answer(
        found.model_dump(mode="json", exclude={"tables"}),
        database.evidence(found.tables) | {"truncated": found.truncated},
        {
            "query.sql": sql_file(arguments.sql),
            "query.json": arguments.model_dump_json(indent=2) + "\n",
            csv.name: csv,
        },
        notes,
    )


def metrics(database: Database, arguments: Metrics, folder: Path) -> Answer:
    names = [metric.name.strip() for metric in arguments.metrics]
    if not 1 <= len(names) <= MAX_METRICS:
        raise DittoError("INVALID_ARGUMENTS", f"Give 1 to {MAX_METRICS} metrics, not {len(names)}.")
    if len(set(names)) < len(names) or not all(0 < len(name) <= 100 for name in names):
        raise DittoError("INVALID_ARGUMENTS", "Give each metric a name of its own, of 1 to 100 characters.")
    answer, read, faults = Answer({"metrics": []}), set[str](), []
    for number, (name, metric) in enumerate(zip(names, arguments.metrics, strict=True), 1):
        csv = folder / f"metric-{number}.csv"
        try:
            found = run_query(database, metric.sql, metric.parameters, csv_path=csv, limits=_METRIC_LIMITS)
            require_tables(found.tables)
        except DittoError as error:
            if error.code != "SQL_ERROR":
                message = f"Metric {name!r}: {error.message}"
                raise DittoError(error.code, message, retryable=not error.non_retryable) from None
            faults.append(f"Metric {name!r}: {error.message}")  # One repair can then mend them all.
            continue
        read.update(found.tables)
        answer.result["metrics"].append({"name": name, **as_table(found)})
        answer.files |= {f"metric-{number}.sql": sql_file(metric.sql), csv.name: csv}
        answer.notes += _truncation(found, f"Metric {name!r}", csv.name)
        answer.notes += [f"Metric {name!r}: {note}" for note in constant_notes(metric.sql, found.columns)]
    if faults:
        raise DittoError("SQL_ERROR", "\n".join(faults))
    answer.evidence = database.evidence(read)
    return answer


def require_tables(tables: Sequence[str]) -> None:
    """Refuse a query whose figures could only be the model's own."""
    if not tables:
        raise DittoError("SQL_ERROR", "The SQL reads no table. Compute the figures from the data.")


def constant_notes(sql: str, columns: Sequence[str]) -> list[str]:
    names = constant_names(sql)
    return [
        f"Column {brief(column)} holds a number that is written in the SQL, not computed from the data."
        for column in columns
        if column.lower() in names
    ]


def as_table(found: QueryResult) -> dict[str, Any]:
    return found.model_dump(mode="json", exclude={"tables", "csv_truncated"})


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]], most: int | None = None) -> dict[str, Any]:
    """Give the first `most` rows in the shape of a query's result, which reports render and cite."""
    every = list(map(list, rows))
    shown = every[:most]
    return {"columns": list(columns), "rows": shown, "truncated": shown != every, "row_count": len(every)}


def sql_file(sql: str) -> str:
    return sql.rstrip() + "\n"


def brief(value: object, most: int = 100) -> str:
    """Quote a value for a message, on one line."""
    text = repr(value)
    return text if len(text) <= most else f"{text[:most]}…"


def _truncation(found: QueryResult, what: str, csv: str) -> Iterator[str]:
    if found.csv_truncated:
        yield f"{what} is over the limit, so {csv} has only its first {found.row_count:,} rows."
    if len(found.rows) < found.row_count:
        yield f"{what} is truncated to {len(found.rows):,} rows here. {csv} has {found.row_count:,}."
    elif found.truncated and not found.csv_truncated:
        yield f"Long text is truncated here. {csv} has all of it."
