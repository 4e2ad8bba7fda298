"""Checks everything once more, then writes the report and reads it back."""

import asyncio
from collections.abc import Iterable
from typing import Any

from ditto_activities._publishing._integrity import altered, any_lost, intact, require_stored
from ditto_activities._publishing._manifest import REPORT, pretty
from ditto_runtime import Artifacts, DittoError, Stored, ToolContext, tool
from ditto_runtime._internal import start_of
from ditto_workflows import File
from ditto_workflows.analysis import Check, Interpretation, Job, Outcome, Report, Result
from ditto_workflows.analysis._internal import PUBLISH, Delivered, Looked, Lookup, Publication

from ._stages import grounds
from ._work import HOUR
from .data._follow_up import earlier_tasks
from .data._tools import REPEATABLE
from .evidence._check import check_interpretation
from .report._files import RESULT, report_files
from .report._sections import embedded_files

_SUMMARY_IN_HISTORY = 2000
_LOOKUP_CHARACTERS = 2500


@tool(PUBLISH, effect="read", controller_only=True, fresh=True, timeout=HOUR)
async def publish(publication: Publication, context: ToolContext) -> Result:
    with intact("saved work"):
        return await _publish(publication, context)


async def _publish(publication: Publication, context: ToolContext) -> Result:
    of, artifacts = publication.of, context.artifacts
    outcome = await of.outcome.load(artifacts)
    await _remake_lost_files(of, outcome, context)
    sources = [(source.name, source.sha256) for source in of.material.sources]
    await require_stored(artifacts, [*sources, *_hashes(outcome.files)])
    bound = await publication.interpretation.load(artifacts) if publication.interpretation else None
    if bound:
        against = await grounds(of, publication.reviews, context)
        if found := await asyncio.to_thread(check_interpretation, bound, bound.figures, against):
            raise altered("explanation", f"It no longer passes its checks: {found[0]}")
    result = publication.earlier
    own = [file for file in result.files if file not in outcome.files] if result else []
    if result is None or await any_lost(artifacts, _hashes(own)):
        files = (*outcome.files, await File.put(artifacts, RESULT, pretty(outcome.result)))
        figures, earlier = bound.figures if bound else None, await earlier_tasks(of.material, artifacts)
        # What the first release began and explained keeps that release's bytes.
        is_first = (
            of.material.sources[0].reader == 1 and figures is None and not (publication.failure or earlier)
        )
        report = Report(
            format=1 if is_first else 2,
            task_id=context.task_id,
            mode=publication.mode,
            instruction=of.request.instruction,
            sources=of.material.sources,
            read=earlier[-1].read
            if earlier
            else of.request.read.model_dump(mode="json", exclude_defaults=True),
            notes=await of.material.notes.load(artifacts) if of.material.notes else (),
            plan=await of.plan.load(artifacts),
            outcome=outcome,
            interpretation=Interpretation(**bound.model_dump(exclude={"figures"})) if bound else None,
            figures=figures or (),
            lookups=tuple([await _lookup(each, artifacts) for each in publication.lookups if not is_first]),
            follows=earlier,
            authors=publication.authors,
            delivery=Delivered(files=files),
            failure=publication.failure,
        )
        written = await _write(report, artifacts)
        result = result or written
    await require_stored(artifacts, _hashes(file for file in result.files if file not in outcome.files))
    return result


async def _lookup(looked: Looked, artifacts: Artifacts) -> Lookup:
    answer = (await artifacts.get(looked.answer)).decode()
    return Lookup(plan=await looked.plan.load(artifacts), answer=start_of(answer, _LOOKUP_CHARACTERS))


async def _remake_lost_files(of: Check, outcome: Outcome, context: ToolContext) -> None:
    """Run the plan again if it always gives the same bytes, which puts them back under their hashes."""
    if (repeatable := REPEATABLE.get(outcome.tool)) and await any_lost(
        context.artifacts, _hashes(outcome.files)
    ):
        plan = await of.plan.load(context.artifacts)
        job = Job[Any](request=of.request, material=of.material, arguments=plan.arguments)
        await repeatable.call(job.model_dump(mode="json"), context)


async def _write(report: Report, artifacts: Artifacts) -> Result:
    contents = {file.file: await artifacts.get(file.sha256) for file in embedded_files(report)}
    written = await asyncio.to_thread(report_files, report, contents)
    stored = {name: await File.put(artifacts, name, data) for name, data in written.items()}
    files, as_json = (*report.delivery.files, *stored.values()), stored[REPORT]
    if len({file.file.casefold() for file in files}) < len(files):
        raise DittoError("DELIVERY_FAILED", "Two of the files to deliver have the same name.")
    return Result(
        task_id=report.task_id,
        mode=report.mode,
        summary=_shortened(report.interpretation.summary) if report.interpretation else None,
        report=Stored[Report](sha256=as_json.sha256, size=as_json.bytes),
        files=files,
    )


def _hashes(files: Iterable[File]) -> list[tuple[str, str]]:
    return [(file.file, file.sha256) for file in files]


def _shortened(text: str) -> str:
    return text if len(text) <= _SUMMARY_IN_HISTORY else text[:_SUMMARY_IN_HISTORY].rpartition(" ")[0] + " …"
