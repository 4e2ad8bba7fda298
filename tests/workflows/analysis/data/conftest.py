import itertools

import pytest

from ditto_activities import Settings, store_source
from ditto_dev import embedded
from ditto_dev._demos import _sales_rules
from ditto_workflows.analysis import MODES, Plan, Request
from tests.sandbox_image import sandbox_image  # noqa: F401


@pytest.fixture
async def ditto(stack, model, tenant, sandbox_image):  # noqa: F811
    settings = Settings.load(
        home=stack.home, context_prefix=f"{tenant}:", sandbox={"image": sandbox_image}, **model.settings
    )
    async with embedded(_sales_rules, settings=settings, tenant=tenant, task_queue=tenant) as client:
        yield client


@pytest.fixture
def run(ditto):
    """Run a mode on files, with a plan of these arguments unless there are none, and give its report."""
    ids = itertools.count()

    async def run(mode, paths, arguments=None, **fields):
        sources = [await store_source(path, ditto.artifacts) for path in paths]
        plan = None if arguments is None else Plan(tool=MODES[mode].tool.name, arguments=arguments)
        request = Request(sources=sources, plan=plan, **{"explain": False, **fields})
        result = await ditto.run(MODES[mode].run, request, id=f"task-{next(ids)}", layout="inline")
        return await result.report.load(ditto.artifacts)

    return run


@pytest.fixture
def delivered(ditto):
    async def delivered(report, name):
        (file,) = (file for file in report.delivery.files if file.file == name)
        return (await ditto.artifacts.get(file.sha256)).decode("utf-8-sig")

    return delivered
