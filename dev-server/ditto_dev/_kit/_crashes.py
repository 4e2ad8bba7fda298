"""`check_crashes`: runs a workflow once per crash point, and compares each run with one that was left alone."""

import asyncio
import dataclasses
import inspect
import os
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Unpack

from pydantic_core import to_jsonable_python
from temporalio.client import WorkflowFailureError

from ditto_activities import Settings
from ditto_runtime import DittoError
from ditto_runtime._internal import SAMPLE, WORKFLOW_TASK_TIMEOUT, Layout, canonical_json

from .._connection import connect
from .._embedded import Embedded, WorkerOptions
from .._scripted import Script, ScriptedModel
from ._plain import Plugins, is_loop, plain_client
from ._points import CrashPoint
from ._process import WorkerProcess

_TASK_ID = "crash-check"
_SHOWN_CHARACTERS = 300


@dataclass(frozen=True)
class CrashReport:
    """`points` are where a worker was killed. At those in `unknown`, an effect's outcome was left to an operator."""

    points: tuple[CrashPoint, ...]
    unknown: tuple[CrashPoint, ...]


async def check_crashes(
    loop: Any,
    input: object,
    *components: object,
    effects: Callable[[str], int | Iterable[object] | Awaitable[int | Iterable[object]]] | None,
    script: Script = (),
    prepare: Callable[[Embedded], Awaitable[object]] | None = None,
    compare: Callable[[Any], object] = lambda result: result,
    only: Callable[[CrashPoint], bool] = lambda point: True,
    settings: Settings | None = None,
    layout: Layout = "staged",
    user_context: Mapping[str, str] | None = None,
    concurrency: int = 12,
    timeout: float = 180,
    plugins: Plugins | None = None,
    **options: Unpack[WorkerOptions],
) -> CrashReport:
    """Kill a real worker at each of a Loop's crash points in turn, and raise AssertionError if any run differs.

    Runs overlap, so each has a name, which is its tenant. `input` is a value or a function of that name.
    `effects(name)` gives the count or the list of that run's effects as the target has them; with None, effects
    are not checked. Each run gets its own model with `script`, and `prepare` may fill its stores. `compare`
    picks what must be equal in the results, where the run's name is ignored. `only` narrows the points.

    `loop` may be any workflow's run method, with its classes and activities as `components`. Its ID is then the
    run's name, and a tuple as `input` is its several arguments. `plugins` makes the plugins that it needs.
    """
    is_plain = not is_loop(loop)

    async def result_of(ditto: Embedded, settings: Settings, name: str) -> Any:
        given = input(name) if callable(input) else input
        if not is_plain:
            context = user_context or {}
            task = await ditto.start(
                loop, given, id=_TASK_ID, layout=layout, user_context=context, interactive=False
            )
            return await task.result()
        client = plain_client(ditto.client, settings, plugins() if plugins else ())
        try:
            return await client.execute_workflow(
                loop,
                args=given if type(given) is tuple else [given],
                id=name,
                task_queue=ditto.task_queue,
                task_timeout=WORKFLOW_TASK_TIMEOUT,
            )
        except WorkflowFailureError as error:
            raise DittoError.of(error) from error

    async def run_once(settings: Settings, point: CrashPoint | None) -> _Run:
        name = f"run{uuid.uuid4().hex[:12]}"
        if await _count(effects, name):
            raise DittoError(
                "INVALID_INPUT", "`effects` must give only the effects of the run that it is asked for."
            )
        with ScriptedModel(script) as model:
            settings = settings.model_copy(update=model.settings)
            async with WorkerProcess(
                *components,
                settings=settings,
                tenant=name,
                crash_at=point,
                env=model.env if is_plain else None,
                plugins=plugins,
                **options,
            ) as worker:
                if prepare is not None:
                    await prepare(worker.ditto)
                try:
                    result = compare(await _outlast(worker, result_of(worker.ditto, settings, name)))
                except DittoError as error:
                    if point is None:
                        raise
                    result = f"failed with {error.code}: {error.message}"
                receipts = worker.ditto.stores.receipts(name)
                unknown = len(await receipts.unknown(None if is_plain else _TASK_ID))
        seen = await _count(effects, name)
        crashed = worker.crashed_at is not None
        asked = 0 if is_plain else len(model.requests)  # Only a Loop saves a model's replies.
        return _Run(_text(result, name), seen, asked, unknown, worker.passed, crashed)

    async with connect(settings or Settings.load()) as connection:
        expected = await asyncio.wait_for(run_once(connection.settings, None), timeout)
        if effects is not None and not expected.effects:
            raise DittoError(
                "INVALID_INPUT",
                "`effects` saw none in a whole run. Pass effects=None if the workflow has none.",
            )
        points = list(filter(only, _numbered(expected.passed)))
        if not points:
            raise DittoError("INVALID_INPUT", "There is no crash point to try. Check `only`.")
        slots = asyncio.Semaphore(max(concurrency, 1))

        async def attempt(point: CrashPoint) -> _Run | None:
            async with slots:
                with suppress(TimeoutError):
                    return await asyncio.wait_for(run_once(connection.settings, point), timeout)
            return None

        tasks = [asyncio.create_task(attempt(point)) for point in points]
        try:
            runs = dict(zip(points, await asyncio.gather(*tasks), strict=True))
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    problems = [
        f"Killed {point}: {problem}"
        for point, run in runs.items()
        for problem in (_differences(expected, run, point) if run else [f"no result in {timeout:g} seconds."])
    ]
    if problems:
        raise AssertionError("\n".join([f"Of {len(points)} crash points, these changed the run:", *problems]))
    killed = {point: run for point, run in runs.items() if run and run.crashed}
    return CrashReport(tuple(killed), tuple(p for p, run in killed.items() if run.unknown > expected.unknown))


@dataclass(frozen=True)
class _Run:
    result: str
    effects: Counter[str]
    model_calls: int
    unknown: int
    passed: list[CrashPoint]
    crashed: bool

    @property
    def unsaved_samples(self) -> int:
        """Count the samples that began and did not end, such as one beside the node at which the worker died."""
        moments = Counter(point.when for point in self.passed if point.node == SAMPLE.name)
        return moments["before"] - moments["after"]


async def _count(effects: Callable[[str], Any] | None, run: str) -> Counter[str]:
    seen = effects(run) if effects else 0
    seen = await seen if inspect.isawaitable(seen) else seen
    if isinstance(seen, Mapping | str):
        raise DittoError("INVALID_INPUT", "`effects` must give a count, or a list with one item per effect.")
    return +Counter({"effect": seen}) if isinstance(seen, int) else Counter(_text(e, run) for e in seen)


async def _outlast(worker: WorkerProcess, run: Coroutine[Any, Any, Any]) -> Any:
    """Wait for the result, and start a new worker when the first has killed itself."""
    result, death = asyncio.create_task(run), asyncio.create_task(worker.wait(None))
    try:
        await asyncio.wait([result, death], return_when=asyncio.FIRST_COMPLETED)
        if death.done():
            if worker.crashed_at is None:
                raise DittoError(
                    "WORKER_FAILED", f"The worker exited by itself with status {death.result()}."
                )
            await worker.start()
        return await result
    finally:
        result.cancel()
        death.cancel()


def _numbered(passed: Iterable[CrashPoint]) -> Iterable[CrashPoint]:
    seen: Counter[CrashPoint] = Counter()
    for point in passed:
        yield dataclasses.replace(point, skip=seen[point])
        seen[point] += 1


def _differences(expected: _Run, run: _Run, point: CrashPoint) -> Iterable[str]:
    # A later time may be only a retry that the first run happened to need.
    if not run.crashed and not point.skip:
        yield "this run never got there, so the workflow does not take the same steps each time."
    for effect, count in (run.effects - expected.effects).items():
        wanted = expected.effects[effect]
        yield f"the target has {effect[:_SHOWN_CHARACTERS]} x{wanted + count}, and should have x{wanted}."
    if run.unknown > expected.unknown:  # The plan was told so, and may rightly have gone another way.
        return
    for effect, count in (expected.effects - run.effects).items():
        yield f"the target lacks {effect[:_SHOWN_CHARACTERS]} x{count}."
    if run.result != expected.result:
        same = len(os.path.commonprefix([run.result, expected.result]))  # noqa: RUF071 - text, not paths
        shown = slice(start := max(same - _SHOWN_CHARACTERS // 2, 0), start + _SHOWN_CHARACTERS)
        yield f"the result was {run.result[shown]} instead of {expected.result[shown]}."
    never_sent = run.crashed and (point.when, point.node) == ("before", SAMPLE.name)
    allowed = expected.model_calls + max(run.unsaved_samples - expected.unsaved_samples - never_sent, 0)
    if run.model_calls > allowed:
        yield f"the model was asked {run.model_calls} times instead of {allowed}."


def _text(value: object, run: str) -> str:
    return canonical_json(to_jsonable_python(value, inf_nan_mode="strings")).replace(run, "<run>")
