"""The manual's patch, deployed for real while tasks are in flight."""

import asyncio

import pytest

from ditto_dev import WorkerProcess, replay, save_histories
from ditto_dev._kit._shipping import load
from ditto_runtime import DittoError
from tests.docs.pages import block
from tests.upgrades import orders
from tests.upgrades.archives import LAYOUTS
from tests.upgrades.scenarios import asked

_IMPORTS = """\
from temporalio import workflow
from ditto_runtime import Loop, Task
from tests.upgrades.orders import reserve, reserve_v2, ship
"""
_BRANCH = 'reserve_v2 if workflow.patched("insure-orders") else reserve'


async def test_an_upgrade_with_tasks_in_flight(settings, tenant, tmp_path, monkeypatch):
    code = block("upgrades", "workflow.patched")
    assert _BRANCH in code
    old, patched, unpatched = (tmp_path / f"order_{name}.py" for name in ("old", "patched", "unpatched"))
    for file, branch in ((old, "reserve"), (patched, _BRANCH), (unpatched, "reserve_v2")):
        file.write_text(_IMPORTS + code.replace(_BRANCH, branch))
    monkeypatch.syspath_prepend(tmp_path)

    def worker(file):
        return WorkerProcess(file, orders, settings=settings, tenant=tenant, task_queue=tenant)

    async def start(ditto, age, layout):
        handle = await ditto.start(
            "order", str(tmp_path / f"{age}-{layout}"), id=f"{age}-{layout}", layout=layout
        )
        await asked(handle)
        return handle

    async def finish(handle):
        await handle.approve(await asked(handle))
        await handle.result()
        return (tmp_path / handle.id).read_text().split()

    async with worker(old) as before:
        waiting = await asyncio.gather(*(start(before.ditto, "old", layout) for layout in LAYOUTS))
        assert await before.stop() == 0
        for handle in waiting:
            await save_histories(handle, tmp_path / "histories" / handle.id)
            with pytest.raises(DittoError, match="Nondeterminism"):
                await replay(tmp_path / "histories" / handle.id, load(unpatched))
        await replay(tmp_path / "histories", load(patched))

        async with worker(patched) as after:
            fresh = await asyncio.gather(*(start(after.ditto, "new", layout) for layout in LAYOUTS))
            ledgers = await asyncio.gather(*map(finish, [*waiting, *fresh]))
    assert ledgers == [["held", "shipped"]] * 2 + [["insured", "held", "shipped"]] * 2
