import pytest

from tests.runtime import plans


@pytest.fixture
def probe():
    return plans.Probe()


@pytest.fixture
async def ditto(serve, probe):
    async with serve(plans, extensions=[probe]) as client:
        yield client
        probe.release.set()
