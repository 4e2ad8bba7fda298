"""Checks everything once more, then writes the report and reads it back."""

import asyncio
from collections.abc import Sequence
from typing import Any

from ditto_runtime import Artifacts, DittoError, Stored, ToolContext, tool
from ditto_workflows.analysis import Check, File, Job, Outcome, Report, Result
from ditto_workflows.analysis._contracts import PUBLISH, Publication
from ditto_workflows.analysis._shapes import Delivered

from .._reports._files import REPORT, RESULT, pretty, report_files
from ._data import REPEATABLE
from ._stages import problems
from ._work import HOUR

_SUMMARY_IN_HISTORY = 2000


@tool(PUBLISH, effect="read", controller_only=True, fresh=True, timeout=HOUR)
async def publish(publication: Publication, context: ToolContext) -> Result:
    try:
        return await _publish(publication, context)
    except DittoError as error:
        if error.code != "ARTIFACT_NOT_FOUND":
            raise
        raise DittoError(error.code, f"{error.message} If it is gone, run the task under a new ID.") from None


async def _publish(publication: Publication, context: ToolContext) -> Result:
    of, artifacts = publication.of, context.artifacts
    outcome = await of.outcome.load(artifacts)
    await _remake_lost_files(of, outcome, context)
    hashes = [(source.name, source.sha256) for source in of.material.sources]
    await _check(artifacts, [*hashes, *((file.file, file.sha256) for file in outcome.files)])
    interpretation = await publication.interpretation.load(artifacts) if publication.interpretation else None
    if interpretation and (found := await problems(interpretation, of, publication.reviews, context)):
        raise DittoError("INVALID_EVIDENCE", f"The saved explanation no longer passes its checks: {found[0]}")
    result = publication.earlier
    own = [file for file in result.files if file not in outcome.files] if result else []
    if result is None or await _lost(artifacts, own):
        files = (*outcome.files, await File.put(artifacts, RESULT, pretty(outcome.result)))
        report = Report(
            task_id=context.task_id,
            mode=publication.mode,
            instruction=of.request.instruction,
            sources=of.material.sources,
            read=of.request.read.model_dump(mode="json", exclude_defaults=True),
            notes=await of.material.notes.load(artifacts) if of.material.notes else (),
            plan=await of.plan.load(artifacts),
            outcome=outcome,
            interpretation=interpretation,
            authors=publication.authors,
            delivery=Delivered(files=files),
        )
        written = await _write(report, artifacts)
        result = result or written
    await _check(artifacts, [(file.file, file.sha256) for file in result.files if file not in outcome.files])
    return result


async def _remake_lost_files(of: Check, outcome: Outcome, context: ToolContext) -> None:
    """Run the plan again if it always gives the same bytes, which puts them back under their hashes."""
    if (repeatable := REPEATABLE.get(outcome.tool)) and await _lost(context.artifacts, outcome.files):
        plan = await of.plan.load(context.artifacts)
        job = Job[Any](request=of.request, material=of.material, arguments=plan.arguments)
        await repeatable.call(job.model_dump(mode="json"), context)


async def _lost(artifacts: Artifacts, files: Sequence[File]) -> bool:
    """Tell whether files are missing. An altered one raises: to replace it would hide what happened."""
    lost = False
    for file in files:
        try:
            await _check(artifacts, [(file.file, file.sha256)])
        except DittoError as error:
            if error.code != "ARTIFACT_NOT_FOUND":
                raise
            lost = True
    return lost


async def _write(report: Report, artifacts: Artifacts) -> Result:
    from .._reports._document import embedded_files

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


async def _check(artifacts: Artifacts, files: list[tuple[str, str]]) -> None:
    for name, sha256 in files:
        try:
            await artifacts.check(sha256)
        except DittoError as error:
            raise DittoError(
                error.code, f"{name}: {error.message}", retryable=not error.non_retryable
            ) from None


def _shortened(text: str) -> str:
    return text if len(text) <= _SUMMARY_IN_HISTORY else text[:_SUMMARY_IN_HISTORY].rpartition(" ")[0] + " …"
