import os
import subprocess
import sys

import pytest

from ditto_activities._engine.stores._urls import open_database
from tests.servers import PostgresServer, S3Server


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def s3_server():
    with S3Server() as server:
        yield server


@pytest.fixture
def no_aws_settings(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def s3(s3_server, no_aws_settings, monkeypatch):
    s3_server.start()
    for name, value in s3_server.env.items():
        monkeypatch.setenv(name, value)
    return s3_server


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def new_url(request, tmp_path_factory):
    """A function that returns the URL of an empty database."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_url
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('sqlite')}/ditto.db"


@pytest.fixture(scope="session")
def shared_url(new_url):
    return new_url()


@pytest.fixture
async def database(shared_url):
    database = await open_database(shared_url)
    yield database
    await database.close()


@pytest.fixture
def together():
    """Run the body of an async function in real processes, released at one moment. Returns what each printed."""

    def run(body, arguments):
        program = (
            "import asyncio, sys\nfrom ditto_runtime import *\n"
            "from ditto_activities._engine.stores._memory import SqlMemory\n"
            "from ditto_activities._engine.stores._urls import open_artifacts, open_database\n"
            f"async def main(argument):{body}\n"
            "print(flush=True)\ninput()\nasyncio.run(main(sys.argv[1]))"
        )
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        processes = [subprocess.Popen([sys.executable, "-c", program, each], **pipes) for each in arguments]
        try:
            for process in processes:
                process.stdout.readline()
            for process in processes:
                print(file=process.stdin, flush=True)
            outputs = [process.communicate(timeout=120)[0].strip() for process in processes]
        finally:
            for process in processes:
                process.kill()
        assert [process.returncode for process in processes] == [0] * len(processes)
        return outputs

    return run
