"""The demos of the data and code modes."""

import tempfile
from functools import partial
from pathlib import Path

from ditto_cli._options import Payload
from ditto_cli._presenter import Demo, DemoCall
from ditto_cli._session import task_session
from ditto_dev._internal import AnalysisDemo, analysis_demos

from ._run import analyse, draft_request


async def _run(demo: AnalysisDemo, call: DemoCall) -> Payload:
    with tempfile.TemporaryDirectory(prefix="ditto-demo-") as scratch:
        paths = demo.write(Path(scratch))
        request = draft_request(demo.mode, paths, **demo.request)
        async with task_session(
            call.out, call.flags, *demo.components, script=demo.script, presenters=call.presenters
        ) as session:
            asked = request.instruction or demo.mode.instruction or ""
            call.out.note(f"{demo.mode.name} on {', '.join(path.name for path in paths)}: {asked}", "")
            return await analyse(session, demo.mode, paths, request, call.folder)


DEMOS = [Demo(demo.name, demo.summary, partial(_run, demo)) for demo in analysis_demos()]
