"""A mode of your own: the model picks a Python file, and the sandbox counts the calls that running it makes."""

import asyncio
import tempfile
from pathlib import Path

from pydantic import BaseModel

from ditto_activities import open_project, run_in_sandbox, store_source
from ditto_dev import ScriptedModel, embedded
from ditto_runtime import ToolContext, ToolError, tool
from ditto_workflows import File
from ditto_workflows.analysis import PROJECT, PROJECT_LOOKUPS, Job, Mode, Outcome, Request


class Script(BaseModel):
    path: str


@tool("profile_script", effect="read", sandboxed=True)
async def profile_script(job: Job[Script], ctx: ToolContext) -> Outcome:
    """Run one of the project's scripts under cProfile."""
    folder = await open_project(job.material, ctx)
    command = ["python", "-m", "cProfile", "-s", "calls", f"./{job.arguments.path}"]
    run = await run_in_sandbox(ctx, command, files=folder, seconds=60)
    if run.exit_code:
        # A ToolError goes back to the model, which may try again.
        raise ToolError(f"{run.message}\n{run.stderr[-2000:].decode(errors='replace')}")
    table = run.stdout.decode(errors="replace").rpartition("filename:lineno(function)")[2]
    rows = [line.split(maxsplit=5) for line in table.strip().splitlines()[:10]]
    return Outcome(
        tool="profile_script",
        result={"functions": [{"name": row[5], "calls": int(row[0].split("/")[0])} for row in rows]},
        evidence={"isolation": run.isolation},
        files=(await File.put(ctx.artifacts, "profile.txt", run.stdout),),
    )


PROFILE = Mode(
    name="profile",
    material=PROJECT,
    lookups=PROJECT_LOOKUPS,
    tool=profile_script,
    prompt='Call the tool profile_script with the "path" of the script that the request is about.',
    instruction="Which function is called most?",
)

FIBONACCI = "def fib(n):\n    return n if n < 2 else fib(n - 1) + fib(n - 2)\n\nfib(15)\n"
REPLIES = [
    {"tool": "profile_script", "arguments": {"path": "fib.py"}},
    {
        "summary": "fib is called 1,973 times.",
        "insights": [{"text": "fib leads.", "evidence": [{"pointer": "/functions/0/calls", "value": 1973}]}],
    },
]


async def main() -> None:
    with tempfile.TemporaryDirectory() as project:
        Path(project, "fib.py").write_text(FIBONACCI)
        async with embedded(PROFILE, profile_script, model=ScriptedModel(REPLIES)) as ditto:
            request = Request(sources=(await store_source(project, ditto.artifacts),))
            print((await ditto.run(PROFILE.run, request)).summary)


if __name__ == "__main__":
    asyncio.run(main())
