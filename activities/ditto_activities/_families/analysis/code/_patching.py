"""`code_patch`: apply edits to a copy of the project, and accept them only if its tests prove them."""

import asyncio
import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from pydantic import ValidationError

from ditto_runtime import ToolContext, ToolError, tool
from ditto_workflows import File
from ditto_workflows.analysis import Check, Job, Outcome
from ditto_workflows.analysis._internal import (
    CHANGED,
    CODE_PATCH,
    FULL_LOG,
    UNPROVEN,
    Edits,
    PatchOptions,
    Refused,
)

from ._baseline import MAX_FILES, UNDER_A_DAY, incomplete_run_notes, load_baseline, setup_evidence
from ._first_run import require_dependencies
from ._project import open_project
from ._test_runner import SandboxTestRun, Suite
from ._trial import Trial
from .repository._comparison import Verdict, unseen_skips
from .repository._edits import Change, apply_edits, patch_of

_FIXED_SHOWN = 40
_TESTS_LISTED = 1000
_TESTS_IN_A_NOTE = 10
_APPLYING = (
    "Apply change.patch with git apply in the project's folder. If that is a subfolder of a repository, git skips "
    "the patch there without a word: run git apply --directory=SUBFOLDER at the repository's root."
)
_UNPROVEN = (
    "UNPROVEN: this patch was refused ({code}). Nothing shows that it works. Read it before you apply it."
)


@tool(CODE_PATCH, effect="read", timeout=UNDER_A_DAY)
async def code_patch(job: Job[Edits], context: ToolContext) -> Outcome:
    """Edit a copy of the project, and run its tests in the sandbox."""
    options, artifacts = PatchOptions.model_validate(job.request.options), context.artifacts
    baseline = await load_baseline(job.material, context)
    folder = await open_project(job.material, context)
    suite = await Suite.open(folder, job.material, options, context, baseline[0], job.request.instruction)
    changes, edits = list[Change](), job.arguments.edits
    if edits:
        changes = await asyncio.to_thread(
            apply_edits, folder, edits, suite.protection, add_tests=options.add_tests
        )
    trial = Trial(suite, changes, baseline, options)
    try:
        verdict = await trial.verdict()
    except ToolError:
        if job.request.plan:
            require_dependencies([baseline[0], *trial.runs["after"]], folder, job.request, context)
        raise

    before, after = baseline[0], (trial.runs["added-after"] or trial.runs["after"])[0]
    lists = {"fixed": verdict.fixed[:_FIXED_SHOWN]}
    result: dict[str, Any] = {
        "files_changed": len(changes),
        "tests_run": len(after.run.cases),
        "tests_passed": after.passes,
        "tests_failed": after.failures,
        "tests_passed_before": before.passes,
        "tests_failed_before": before.failures,
        "tests_fixed": len(verdict.fixed),
    }
    optional = {
        "still_failing": verdict.still_failing,
        "flaky": verdict.flaky,
        "added": verdict.added,
        "added_as_proof": verdict.proving,
    }
    for name, tests in optional.items():
        if tests:
            result[f"tests_{name}"], lists[name] = len(tests), tests[:_TESTS_LISTED]
    result |= {
        "changed_files": [change.as_result() for change in changes],
        **lists,
        "after": after.as_result(),
        "before": before.as_result(),
        "protected_test_sha256": dict(islice(suite.protection.hashes.items(), MAX_FILES)),
    }
    files = [runs[0].as_file(f"tests-{side}.log") for side, runs in trial.runs.items() if runs]
    if changes:
        files.append(await File.put(artifacts, "change.patch", patch_of(changes)))
    for change in changes:
        if change.after is not None:
            files.append(await File.put(artifacts, f"changed/{change.path}", change.after))
    return Outcome(
        tool=CODE_PATCH.name,
        result=result,
        evidence={
            "project_sha256": job.material.stored["project"].sha256,
            "test_command": before.command,
            **setup_evidence(options),
            **options.model_dump(include={"baseline", "refactoring", "add_tests"}, exclude_defaults=True),
            "protected_files": len(suite.protection.hashes),
            "isolation": after.isolation,
            **({} if before.isolation == after.isolation else {"baseline_isolation": before.isolation}),
        },
        files=tuple(files),
        notes=tuple(_notes(verdict, before, after, changes)),
    )


@tool(UNPROVEN, effect="read", controller_only=True, timeout=UNDER_A_DAY)
async def code_unproven(refused: Refused, context: ToolContext) -> Outcome:
    """Give a refused plan as a patch, with the logs that there are. Nothing is run."""
    artifacts = context.artifacts
    try:
        job = Job[Edits].model_validate_json(await artifacts.get(refused.job))
    except ValidationError:
        raise ToolError("The plan holds no edits that could be applied.", code="EDIT_ERROR") from None
    folder = await open_project(job.material, context)
    changes = await asyncio.to_thread(apply_edits, folder, job.arguments.edits, None)
    warning = _UNPROVEN.format(code=refused.code)
    files = [
        # git skips whatever comes before the first file's header.
        await File.put(artifacts, "unproven.patch", f"{warning}\n\n".encode() + patch_of(changes)),
        (await load_baseline(job.material, context))[0].as_file("tests-before.log"),
    ]
    place = (
        refused.message.rpartition(FULL_LOG)[2] if refused.code in ("TESTS_FAILED", "SANDBOX_LIMIT") else ""
    )
    if log := re.match(r".*/([0-9a-f]{64})", place):
        files.append(await File.put(artifacts, "tests-after.log", await artifacts.get(log[1])))
    return Outcome(
        tool=CODE_PATCH.name,
        result={
            "proven": False,
            "files_changed": len(changes),
            "changed_files": [change.as_result() for change in changes],
        },
        evidence={"project_sha256": job.material.stored["project"].sha256},
        files=tuple(files),
        notes=(f"unproven.patch was refused ({refused.code}). Nothing shows that it works.",),
    )


@tool(CHANGED, effect="read", controller_only=True, fresh=True)
async def code_changed(check: Check, context: ToolContext) -> None:
    if not (await check.plan.load(context.artifacts)).arguments["edits"]:
        raise ToolError('"edits" is empty. Make the change that the request asks for.', code="EDIT_ERROR")


def _notes(
    verdict: Verdict, before: SandboxTestRun, after: SandboxTestRun, changes: list[Change]
) -> list[str]:
    notes = incomplete_run_notes(before, "The tests before the change")
    if notes:
        notes.append("Without a full baseline, nothing shows that every test ran.")
    if not changes:
        notes.append("No file was changed, so the tests ran only on the project as it is.")
    elif not verdict.fixed and not verdict.proving:
        reason = "went from failing to passing" if before.failures else "failed before the change"
        notes.append(f"No test {reason}, so the tests do not show that it does what was asked.")
    named: dict[str, Sequence[str]] = {
        "Failed before the change, and still do": verdict.still_failing,
        "Flaky, so they decide nothing": verdict.flaky,
        "New tests that prove nothing, since they do not fail on the old code": sorted(
            {*verdict.added} - {*verdict.proving}
        ),
        "Skipped as the tests ask, in modules that did not load before the change": [
            case.name for case in unseen_skips(before.run, after.run)
        ],
    }
    for label, tests in named.items():
        if tests:
            more = f", and {len(tests) - _TESTS_IN_A_NOTE:,} more" if tests[_TESTS_IN_A_NOTE:] else ""
            notes.append(f"{label}: {', '.join(name[:200] for name in tests[:_TESTS_IN_A_NOTE])}{more}.")
    return [*notes, _APPLYING] if changes else notes
