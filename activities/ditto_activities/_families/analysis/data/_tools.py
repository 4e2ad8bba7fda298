"""The tools that the data modes' plans call."""

from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from ditto_activities._engine._threads import cancellable, in_own_thread
from ditto_runtime import Tool, ToolContext, ToolContract, Value, tool
from ditto_workflows import File
from ditto_workflows.analysis import Job, Outcome
from ditto_workflows.analysis._internal import (
    DATA_CALCULATE,
    DATA_CHART,
    DATA_CLEAN,
    DATA_LOOK,
    DATA_METRICS,
    DATA_PROFILE,
    DATA_QUERY,
    Calculation,
    Chart,
    Cleaning,
    CleaningOptions,
    Look,
    Metrics,
    Profile,
    ProgramOptions,
    Query,
)

from .._work import HOUR
from . import _answers
from ._answers import Answer
from ._calculation import MAX_BYTES, TOLERANCE, figures, require_agreement
from ._chart import chart_data
from ._cleaning import LISTS, audit
from ._drawing import draw
from ._material import open_database
from ._profile import profile
from ._program import choose_table, export, run_program
from .sql._query import Database
from .sql._sqlite import file_of

T = TypeVar("T")
Work = Callable[[Database, Any, Path], T]


@tool(DATA_LOOK, effect="read", timeout=HOUR)
async def look_at_data(job: Job[Look], context: ToolContext) -> str:
    return await _answer(_answers.look, job, context)


@tool(DATA_QUERY, effect="read", timeout=HOUR)
async def data_query(job: Job[Query], context: ToolContext) -> Outcome:
    """Run one read-only SELECT on the snapshot."""
    return await _outcome(DATA_QUERY, await _answer(_answers.query, job, context), context)


@tool(DATA_METRICS, effect="read", timeout=HOUR)
async def data_metrics(job: Job[Metrics], context: ToolContext) -> Outcome:
    """Run several named read-only SELECTs on the snapshot."""
    return await _outcome(DATA_METRICS, await _answer(_answers.metrics, job, context), context)


@tool(DATA_PROFILE, effect="read", timeout=HOUR)
async def data_profile(job: Job[Profile], context: ToolContext) -> Outcome:
    """Describe every column of every table."""
    return await _outcome(DATA_PROFILE, await _answer(profile, job, context), context)


@tool(DATA_CHART, effect="read", timeout=HOUR)
async def data_chart(job: Job[Chart], context: ToolContext) -> Outcome:
    """Draw the result of one read-only SELECT."""
    answer = await _answer(chart_data, job, context)
    await draw(job.arguments, answer, context.temp_dir)
    return await _outcome(DATA_CHART, answer, context)


@tool(DATA_CLEAN, effect="read", timeout=HOUR)
async def data_clean(job: Job[Cleaning], context: ToolContext) -> Outcome:
    """Clean a table with a Python function in the sandbox, and account for every row."""
    options, folder = CleaningOptions.model_validate(job.request.options), context.temp_dir
    database = file_of(await open_database(job.material, context))
    name = await in_own_thread(lambda: choose_table(database, job.arguments.table))
    given = await cancellable(lambda: export(database, [name], name, folder))
    output = await run_program(
        context, job.arguments.code, given, seconds=options.program_seconds, streamed=LISTS
    )
    answer = await cancellable(lambda: audit(name, given, output, options.row_schema, folder))
    return await _outcome(DATA_CLEAN, answer, context)


@tool(DATA_CALCULATE, effect="read", timeout=HOUR)
async def data_calculate(job: Job[Calculation], context: ToolContext) -> Outcome:
    """Compute figures with a Python function in the sandbox and with SQL, and require that they agree."""
    arguments, folder = job.arguments, context.temp_dir
    opened = await open_database(job.material, context)
    database = file_of(opened)
    answer = await cancellable(lambda: figures(opened, arguments, folder))
    read = answer.evidence["tables_read"]
    main = read[0] if len(read) == 1 else None
    if arguments.table:
        main = await in_own_thread(lambda: choose_table(database, arguments.table))
    names = [*read, main] if main else read
    given = await cancellable(lambda: export(database, names, main, folder))
    seconds = ProgramOptions.model_validate(job.request.options).program_seconds
    output = await run_program(context, arguments.code, given, seconds=seconds)
    await in_own_thread(lambda: require_agreement(output.value(2 * MAX_BYTES), answer.result))
    answer.evidence |= {"isolation": output.isolation, "tolerance": TOLERANCE}
    answer.files = {"program.py": output.source, "program-result.json": output.path, **answer.files}
    return await _outcome(DATA_CALCULATE, answer, context)


async def _answer(work: Work[T], job: Job[Any], context: ToolContext) -> T:
    database = await open_database(job.material, context)

    def answer() -> T:
        with closing(database):
            return work(database, job.arguments, context.temp_dir)

    return await cancellable(answer)


async def _outcome(contract: ToolContract[Any, Outcome], answer: Answer, context: ToolContext) -> Outcome:
    files = [await File.put(context.artifacts, name, content) for name, content in answer.files.items()]
    return Outcome(
        tool=contract.name,
        result=answer.result,
        evidence=answer.evidence,
        files=tuple(files),
        notes=tuple(answer.notes),
    )


REPEATABLE: Mapping[str, Tool] = {
    each.name: each for each in (data_query, data_metrics, data_profile, data_chart)
}
"""The tools that run no program, so that the same job gives the same files."""


def _rerun(work: Work[Answer], kind: type[Value]) -> Work[Answer]:
    return lambda database, arguments, folder: work(database, kind.model_validate(arguments), folder)


RERUN = {
    DATA_QUERY.name: _rerun(_answers.query, Query),
    DATA_METRICS.name: _rerun(_answers.metrics, Metrics),
    DATA_PROFILE.name: _rerun(profile, Profile),
    DATA_CHART.name: _rerun(chart_data, Chart),
    DATA_CALCULATE.name: _rerun(figures, Calculation),
}
"""By tool: from the loaded database, the plan's arguments and a folder, gives the result and SQL's files."""
