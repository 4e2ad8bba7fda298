import asyncio
import shutil
import uuid

import pytest

from ditto_activities import Settings
from ditto_dev import embedded
from tests.activities.engine.effects.bank import Bank
from tests.servers import PostgresServer
from tests.support import require


@pytest.fixture(scope="session")
def bank():
    with Bank() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def database_url(request):
    return request.getfixturevalue("postgres").url if request.param == "postgres" else None


@pytest.fixture(scope="session")
def shared_worker(stack):
    """Like `serve`, for a worker that outlasts a test."""

    def start(*components, extensions=(), **settings):
        name = f"t{uuid.uuid4().hex[:10]}"
        loaded = Settings.load(home=stack.home, **settings)
        return embedded(*components, settings=loaded, tenant=name, task_queue=name, extensions=extensions)

    return start


@pytest.fixture
def temporal(stack):
    """Run the stock `temporal` CLI, and give its exit status and output."""
    require(shutil.which("temporal"), "the temporal CLI")

    async def command(*arguments):
        process = await asyncio.create_subprocess_exec(
            *("temporal", *arguments, "--address", stack.temporal_address),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        output, _ = await process.communicate()
        return process.returncode, output.decode()

    return command
