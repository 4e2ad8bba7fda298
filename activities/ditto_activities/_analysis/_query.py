"""The material of the data modes, and the tool of `query`."""

from ditto_runtime import DittoError, Stored, ToolContext, tool
from ditto_workflows.analysis import TABLES, File, Job, Material, Outcome, Snapshots
from ditto_workflows.analysis._query import DATA_QUERY, Query

from ._work import HOUR, fetch, in_thread


@tool(TABLES, effect="read", controller_only=True, timeout=HOUR)
async def tables(snapshots: Snapshots, context: ToolContext) -> Material:
    """Load every source into one SQLite database, stored as `database`, and describe it."""
    from .._sql import describe
    from .._tables import load_tables

    for source in snapshots.sources:
        if source.kind == "folder":
            raise DittoError("UNREADABLE_INPUT", f"{source.name} is a folder. Name the data files in it.")
    request, database = snapshots.request, context.temp_dir / "database.sqlite"
    files = [(source.name, await fetch(context, source.sha256)) for source in snapshots.sources]
    loaded = await in_thread(
        lambda cancelled: load_tables(files, database, request.read, cancelled=cancelled)
    )
    remarks = {
        table.name: [f"{d.column}: {d.text}" if d.column else d.text for d in table.decisions]
        for table in loaded
    }
    brief = await in_thread(lambda _: describe(database, notes=remarks, question=request.instruction or ""))
    notes = tuple(f"{table}: {remark}" for table, found in remarks.items() for remark in found)
    return Material(
        sources=snapshots.sources,
        brief=await context.artifacts.put(brief),
        stored={"database": await context.artifacts.put_file(database)},
        notes=await Stored[tuple[str, ...]].put(context.artifacts, notes),
    )


@tool(DATA_QUERY, effect="read", timeout=HOUR)
async def data_query(job: Job[Query], context: ToolContext) -> Outcome:
    """Run one read-only SELECT on the snapshot."""
    import sqlite3

    from .._sql import run_query

    query, artifacts = job.arguments, context.artifacts
    database, csv = await fetch(context, job.material.stored["database"]), context.temp_dir / "result.csv"
    found = await in_thread(
        lambda cancelled: run_query(database, query.sql, query.parameters, csv_path=csv, cancelled=cancelled)
    )
    notes = []
    if found.csv_truncated:
        notes.append(
            f"The result is over the limit, so result.csv has only its first {found.row_count:,} rows."
        )
    if len(found.rows) < found.row_count:
        notes.append(
            f"The result is truncated to {len(found.rows):,} rows here. result.csv has {found.row_count:,}."
        )
    elif found.truncated and not found.csv_truncated:
        notes.append("Long text is truncated here. result.csv has all of it.")
    if not found.tables:
        notes.append("The query reads no table, so its values come from the SQL text alone.")
    return Outcome(
        tool=DATA_QUERY.name,
        result=found.model_dump(mode="json", exclude={"tables"}),
        evidence={
            "engine": f"SQLite {sqlite3.sqlite_version}",
            "read_only": True,
            "tables_read": list(found.tables),
            "truncated": found.truncated,
        },
        files=(
            await File.put(artifacts, "query.sql", query.sql.rstrip() + "\n"),
            await File.put(artifacts, "query.json", query.model_dump_json(indent=2) + "\n"),
            await File.put(artifacts, "result.csv", csv),
        ),
        notes=tuple(notes),
    )
