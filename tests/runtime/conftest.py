import pytest

from tests.runtime import plans


@pytest.fixture
def probe():
    return plans.Probe()


@pytest.fixture
async def ditto(serve, probe):
    # Passed through for speed. The tests that start their own worker, and replay, import it in the sandbox.
    async with serve(plans, extensions=[probe], passthrough=[plans.__name__]) as client:
        yield client
        probe.release.set()
