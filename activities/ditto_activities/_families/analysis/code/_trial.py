"""Runs the tests on the old and the new code, as often as the verdict on a patch needs."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from ditto_runtime import ToolError
from ditto_workflows.analysis._internal import PatchOptions

from ._test_runner import SandboxTestRun, Suite
from .repository._comparison import (
    NO_FIX,
    NOT_RUN,
    Rule,
    Runs,
    Side,
    Verdict,
    decide,
    next_side,
    unseen_skips,
)
from .repository._edits import Change, patch_of
from .repository._skips import declared_skips

_PROBLEMS_SHOWN = 4000
_HEADINGS: dict[Side, str] = {
    "after": "The tests did not pass.",
    "added-after": "With the new test files, the tests did not pass.",
    "added-before": "The new test files were run on the old code, and changed other tests.",
}


class Trial:
    """The patch has been applied to the suite's folder. Each run puts the folder into the state that it needs."""

    def __init__(
        self, suite: Suite, changes: list[Change], baseline: Sequence[SandboxTestRun], options: PatchOptions
    ) -> None:
        self._suite, self._changes = suite, changes
        self.runs: dict[Side, list[SandboxTestRun]] = {side: [] for side in get_args(Side)}
        self.runs["before"] += baseline
        added = [change.path for change in changes if suite.protection.is_new_test(change.path)]
        no_worse = options.baseline == "no-worse"
        idle = not changes and not all(run.failures for run in baseline)
        self._rule = Rule(no_worse, (no_worse or bool(added)) and not options.refactoring and not idle, added)

    async def verdict(self) -> Verdict:
        """Raises TESTS_FAILED or SANDBOX_LIMIT unless the patch passes."""
        if not self._changes:
            self.runs["after"] += self.runs["before"]
            self._require_finished(self.runs["after"][0])
        while self._changes and (side := await asyncio.to_thread(next_side, self._results, self._rule)):
            await self._run(side)
        verdict = await asyncio.to_thread(decide, self._results, self._rule)
        if verdict.failed:
            side, index = verdict.failed
            heading = _HEADINGS[side]
            if verdict.problems == [NO_FIX]:
                heading = "The tests do not prove the change."
            elif side == "after" and self._rule.added:
                heading += " The existing tests are judged without the new test files."
            # Where a runner leaves the file out of a test's name, a namesake can take an existing test's place.
            namesakes = [
                f"A new test has another test's name, {match[1]}. Rename it, so that they can be told apart."
                for name in verdict.added
                if (match := re.fullmatch(r"(.*) #\d+", name))
            ]
            problems = [*verdict.problems, *namesakes[:1]]
            raise self._refusal(self.runs[side][index], heading, problems, self._advice(verdict))
        return verdict

    @property
    def _results(self) -> Runs:
        return {side: [each.run for each in runs] for side, runs in self.runs.items()}

    async def _run(self, side: Side) -> None:
        await asyncio.to_thread(self._arrange, side)
        done = await self._suite.run()
        self.runs[side].append(done)
        if side.endswith("before"):
            return
        self._require_finished(done)
        before = self.runs["before"]
        # Some suites rewrite their own snapshots or fixtures.
        if altered := [path for path in done.altered if not any(path in run.altered for run in before)]:
            problems = [
                f"{path} is protected, and was changed or removed while the tests ran." for path in altered
            ]
            raise self._refusal(done, _HEADINGS[side], problems[:5])
        if side == "after" and len(self.runs[side]) == 1:
            skipped = unseen_skips(before[0].run, done.run)
            code = patch_of([each for each in self._changes if each.path not in self._rule.added])
            suite = self._suite
            declared = await asyncio.to_thread(
                declared_skips, suite.folder, suite.protection.hashes, skipped, code
            )
            self._rule = replace(self._rule, declared_skips=declared)

    def _arrange(self, side: Side) -> None:
        for change in self._changes:
            applied = side.startswith("added") if change.path in self._rule.added else side.endswith("after")
            change.write(self._suite.folder, applied=applied)

    def _require_finished(self, done: SandboxTestRun) -> None:
        if done.error:
            ending = f"\nThe output ends:\n{done.tail}" if done.tail else ""
            raise ToolError(
                f"The tests did not finish. {done.error}{ending}{done.log_location(self._suite.context)}",
                code="SANDBOX_LIMIT",
            )

    def _refusal(
        self, done: SandboxTestRun, heading: str, problems: list[str], advice: str = ""
    ) -> ToolError:
        listed = "\n".join(f"- {problem}" for problem in problems)[:_PROBLEMS_SHOWN]
        # Without cases, the problems already quote the output.
        ending = f"\nThe output ends:\n{done.tail}" if done.tail and done.run.cases else ""
        return ToolError(
            f"{heading}\n{listed}{ending}{done.log_location(self._suite.context)}{advice}",
            code="TESTS_FAILED",
        )

    def _advice(self, verdict: Verdict) -> str:
        """Name the flag that would help. It follows the log's place, so the model is not shown it."""
        if verdict.problems == [NO_FIX]:
            other = "" if self._rule.added else " To let the change bring a test of its own, add --add-tests."
            return f"\nIf behaviour is not meant to change, add --refactoring.{other}"
        if verdict.problems == [NOT_RUN]:
            return "\nIf it names the files to run, give a --test-command that finds new ones."
        before, after = self.runs["before"][0].run, self.runs["after"][0].run
        known = {*(case.name for case in before.cases), *self._rule.declared_skips}
        if any(case.status != "passed" and case.name not in known for case in after.cases):
            return (
                "\nThe first run did not reach some of these tests, so nothing excuses them. If one fails or is "
                "skipped whatever the change, leave it out in --test-command."
            )
        if self._rule.no_worse or not self.runs["after"][0].failures:
            return ""
        if verdict.still_failing:
            return "\nTo let tests go on failing that failed before the change, add --baseline no-worse."
        return "\nIf a test is flaky, add --baseline no-worse." if verdict.suspect else ""
