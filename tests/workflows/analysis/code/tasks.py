"""Runs the code modes on small projects. Every reply and plan in this folder is model-written."""

import asyncio
import hashlib
import os

from ditto_activities import export_files, store_source
from ditto_runtime import DittoError
from ditto_workflows.analysis import MODES, Request
from tests.sandbox_image import docker_client

DOUBLE = {
    "m.py": "def double(n):\n    return n\n",
    "test_m.py": "import m\ndef test_zero(): assert m.double(0) == 0\ndef test_two(): assert m.double(2) == 4\n",
}
FIXED = "def double(n):\n    return 2 * n\n"


def sha256(content):
    return hashlib.sha256(content if isinstance(content, bytes) else content.encode()).hexdigest()


def patch(files, changes):
    """Give the plan that turns each path of `changes` into its text, or applies its list of replacements."""
    edits = [
        {
            "path": path,
            "expected_sha256": sha256(files[path]) if path in files else None,
            "content" if isinstance(change, str) else "replacements": change,
        }
        for path, change in changes.items()
    ]
    return {"tool": "code_patch", "arguments": {"edits": edits}}


def answer(pointer, value, issues=()):
    insight = {"text": "The result shows it.", "evidence": [{"pointer": pointer, "value": value}]}
    return {"summary": "Here is what the run shows.", "insights": [insight], "issues": list(issues)}


async def request_for(ditto, *paths, **fields):
    if "plan" in fields:
        fields.setdefault("explain", False)
    return Request(sources=[await store_source(path, ditto.artifacts) for path in paths], **fields)


async def run(ditto, mode, *paths, id=None, out=None, layout="inline", **fields):
    """Give the report, or the error."""
    try:
        result = await ditto.run(
            MODES[mode].run, await request_for(ditto, *paths, **fields), id=id, layout=layout
        )
    except DittoError as error:
        return error
    if out:
        await export_files(result.files, ditto.artifacts, out)
    return await result.report.load(ditto.artifacts)


async def together(jobs):
    """Await a dict's values a few at a time, as each starts containers."""
    room = asyncio.Semaphore(4)

    async def one(job):
        async with room:
            return await job

    return dict(zip(jobs, await asyncio.gather(*map(one, jobs.values())), strict=True))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def containers():
    return docker_client().api.containers(all=True, filters={"label": f"ditto.sandbox.pid={os.getpid()}"})
