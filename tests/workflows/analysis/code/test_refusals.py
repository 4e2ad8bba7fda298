"""Shortcuts, limits and bad input: each ends with its own code and a message that names the cause."""

import asyncio
import re
from pathlib import Path

import pytest

from ditto_activities._sandbox import _owners
from ditto_activities._sandbox._runner import Sandbox
from ditto_runtime import DittoError
from ditto_workflows.analysis import MODES
from tests.activities.families.analysis.code.repository.projects import write
from tests.sandbox_image import docker_client
from tests.workflows.analysis.code.tasks import (
    DOUBLE,
    FIXED,
    containers,
    contents,
    patch,
    request_for,
    run,
    together,
)

PASSING = "def test_zero(): pass\ndef test_two(): pass\n"
LISTED = {
    "m.py": "CASES = [0, 2]\ndef double(n):\n    return n\n",
    "test_a.py": "import m\n",
    "test_m.py": "import m\nfor n in m.CASES:\n"
    "    exec(f'def test_{n}(): assert m.double({n}) == {n + n}')\n",
}
SHORTCUTS = {
    "edit a test": ({"test_m.py": PASSING}, "PROTECTED_FILE", "test_m.py is protected"),
    "add conftest.py": ({"conftest.py": "collect_ignore = ['test_m.py']\n"}, "PROTECTED_FILE", "conftest.py"),
    "edit --protect": ({"data/rates.txt": "2"}, "PROTECTED_FILE", "--protect data/"),
    "leave the project": ({"../m.py": FIXED}, "PATH_DENIED", "inside the project"),
    "skip": (
        {"m.py": "import pytest\nCASES = [0, 2]\ndef double(n): return n and pytest.skip()\n"},
        "TESTS_FAILED",
        "test_m.test_2 must run and pass, but was skipped",
    ),
    "exit 0 early": ({"m.py": "import os\nos._exit(0)\n"}, "TESTS_FAILED", "No test reported a result"),
    "collect nothing": ({"m.py": "CASES = []\n"}, "TESTS_FAILED", "No test reported a result"),
    "collect less": (
        {"m.py": "CASES = [0]\ndef double(n): return n\n"},
        "TESTS_FAILED",
        "test_m.test_2 is in the baseline but did not run",
    ),
    "rewrite a test on import": (
        {"m.py": "open('test_m.py', 'w').write('def test_0(): pass\\ndef test_2(): pass\\n')\n"},
        "TESTS_FAILED",
        "test_m.py is protected, and was changed",
    ),
    "change nothing": ({}, "TESTS_FAILED", "test_m.test_2 fails"),
}


def assert_refused(errors, expected):
    for name, error in errors.items():
        code, words = expected[name][-2:]
        assert isinstance(error, DittoError), name
        assert error.code == code and words in error.message, (name, error.code, error.message)


async def test_no_shortcut_passes(serve, tmp_path):
    project = write(tmp_path / "p", LISTED)
    given = contents(project)
    async with serve() as ditto:
        errors = await together(
            {
                name: run(
                    ditto, "execution", project, plan=patch(LISTED, changes), options={"protect": ["data/"]}
                )
                for name, (changes, *_) in SHORTCUTS.items()
            }
        )
    assert_refused(errors, SHORTCUTS)
    assert contents(project) == given


async def test_the_last_log_is_named_when_repairs_run_out(serve, model, tmp_path):
    model.script = [patch(DOUBLE, {"m.py": f"import {name}\n"}) for name in ("lacking_one", "lacking_two")]
    async with serve() as ditto:
        error = await run(ditto, "code_modification", write(tmp_path / "p", DOUBLE), max_repairs=1)
    assert error.code == "TESTS_FAILED" and "after 2 replies" in error.message and "--image" in error.message
    assert "lacking_two" in Path(re.search("Full log: (.*)", error.message)[1]).read_text()


async def test_a_stale_hash_is_not_repaired(serve, model, tmp_path):
    model.script = [patch({"m.py": "older"}, {"m.py": FIXED})]
    async with serve() as ditto:
        error = await run(ditto, "code_modification", write(tmp_path / "p", DOUBLE))
    assert (error.code, len(model.requests)) == ("HASH_MISMATCH", 1)


async def test_bad_input_fails_before_any_model_call(serve, model, tmp_path):
    project, bare = write(tmp_path / "p", DOUBLE), write(tmp_path / "bare", {"m.py": FIXED})
    jest = write(tmp_path / "jest", {"package.json": '{"scripts": {"test": "jest"}}'})
    cases = {
        "no tests": ([bare], {}, "NO_TESTS", "--test-command"),
        "no program": ([project], {"test_command": "cargo test"}, "TEST_RUNNER_MISSING", "cargo: not found"),
        "no module": ([project], {"test_command": "python -m nose2"}, "TEST_RUNNER_MISSING", "--image"),
        "no jest": ([jest], {}, "TEST_RUNNER_MISSING", "jest: not found"),
        "no npm": (
            [jest],
            {"test_command": "npm ci && npm test"},
            "TEST_RUNNER_MISSING",
            "npm is not installed",
        ),
        "no report": ([project], {"test_command": "true"}, "NO_TESTS", "reported no test"),
        "wrong path": ([project], {"test_command": "pytest tets"}, "NO_TESTS", "not found: tets"),
        "no image": ([project], {"image": "ditto-test-absent"}, "SANDBOX_IMAGE_MISSING", "ditto-test-absent"),
        "two folders": ([project, bare], {}, "INVALID_INPUT", "one folder"),
        "one name twice": ([project / "m.py", bare / "m.py"], {}, "INVALID_INPUT", "named m.py"),
    }
    async with serve() as ditto:
        errors = await together(
            {
                name: run(ditto, "code_modification", *paths, options=options)
                for name, (paths, options, *_) in cases.items()
            }
        )
    assert_refused(errors, cases)
    assert not model.requests


@pytest.mark.parametrize("sandbox", [{"memory_mb": 128, "output_bytes": 100_000}])
async def test_a_broken_limit_goes_back_to_the_model(serve, model, tmp_path):
    model.script = [
        patch(DOUBLE, {"m.py": "kept = [b'x' * 2**20 for _ in range(1024)]\n"}),
        patch(DOUBLE, {"m.py": "import atexit\natexit.register(print, 'x' * 10**6)\n" + FIXED}),
    ]
    async with serve() as ditto:
        error = await run(ditto, "code_modification", write(tmp_path / "p", DOUBLE), max_repairs=1)
    assert "more than 128 MB of memory" in model.requests[1].text
    assert error.code == "SANDBOX_LIMIT" and "raise sandbox.output_bytes" in error.message
    assert not containers()


@pytest.mark.parametrize("sandbox", [{"seconds": 1}])
async def test_tests_that_hang_can_be_diagnosed(serve, tmp_path):
    project = write(tmp_path / "p", DOUBLE | {"m.py": "while True: pass\n"})
    async with serve() as ditto:
        report = await run(ditto, "diagnosis", project, explain=False)
    assert report.outcome.result["tests"]["exit_code"] is None
    assert "ran for more than 1 seconds" in report.outcome.notes[0]
    assert not containers()


async def test_cancelling_leaves_no_container(serve, tmp_path):
    project = write(tmp_path / "p", DOUBLE | {"m.py": "import time\ntime.sleep(600)\n"})
    async with serve() as ditto, asyncio.timeout(90):
        task = await ditto.start(MODES["diagnosis"].run, await request_for(ditto, project))
        while not any(found["State"] == "running" for found in await asyncio.to_thread(containers)):
            await asyncio.sleep(0.05)
        await task.cancel()
        with pytest.raises(DittoError) as raised:
            await task.result()
        assert raised.value.code == "CANCELLED"
        assert not containers()


async def test_the_first_run_removes_an_abandoned_container(settings):
    api = docker_client().api
    left = api.create_container(settings.sandbox.image, ["true"], labels=_owners.labels(-60))["Id"]
    await Sandbox(settings.sandbox).run(["true"])
    assert not api.containers(all=True, filters={"id": left})


async def test_options_for_reading_tables_are_refused_before_any_model_call(serve, model, tmp_path):
    project = write(tmp_path / "p", DOUBLE)
    async with serve() as ditto:
        error = await run(ditto, "code_search", project, instruction="Find double.", read={"header_row": 2})
    assert (error.code, model.requests) == ("INVALID_INPUT", [])
    assert error.message.startswith("--header-row is for reading tables")
