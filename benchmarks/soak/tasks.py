"""The three kinds of task, what the scripted model says in them, and what each must have delivered."""

import asyncio
import random
import sqlite3
from contextlib import closing
from functools import partial

from ditto_activities import export_files, store_source, verify_report
from ditto_dev import ScriptedReply
from ditto_dev._demos._conversation import REQUEST, SOURCE, analyse
from ditto_dev._demos._query import DEMOS
from ditto_runtime import DittoError
from ditto_workflows.agent import AgentLoop, AgentRequest
from ditto_workflows.analysis import Request
from ditto_workflows.conversation import Conversation
from ditto_workflows.release import RELEASE, ReleaseSetup, ReleaseSource

from .target import DONE, KINDS

[_QUERY] = DEMOS
_GOAL = "Call the target: "


class Wrong(Exception):
    """A task ended, and what it delivered is not right."""


def script(request):
    if request.tools:
        return _next_call(request.messages)
    return _QUERY.script(request) if request.schema_name in ("Plan", "Interpretation") else analyse(request)


def _next_call(messages):
    """Call each tool of the goal, and like a careless model, call it again if it does not report success."""
    [goal] = [each["content"] for each in messages if each["role"] == "user"]
    results = iter([each["content"] for each in messages if each["role"] == "tool"])
    for kind in goal.removeprefix(_GOAL).split():
        for _ in range(2):
            if (result := next(results, None)) is None:
                return ScriptedReply(calls=[(kind, {})])
            if DONE in result:
                break
    return "Finished."


class Tasks:
    """Runs tasks once each. The client repeats only its own requests to Temporal and to the artifact store."""

    def __init__(self, ditto, folder):
        self.outcomes = {}
        """By agent task, each call's tool and the status that the model was given."""
        self.reports = 0
        self._ditto, self._folder = ditto, folder

    async def query(self, id, layout):
        folder = self._folder / id
        folder.mkdir()
        [path] = _QUERY.write(folder)
        with closing(sqlite3.connect(path)) as database:  # New bytes, which no worker has cached.
            database.execute(f"PRAGMA user_version = {int(id.rpartition('-')[2])}")
        source = await _storing(store_source, path, self._ditto.artifacts)
        request = Request(sources=(source,), instruction=_QUERY.request["instruction"])
        result = await self._finish(_QUERY.mode.run, request, id, layout)
        await _storing(export_files, result.files, self._ditto.artifacts, folder / "out")
        verification = await asyncio.to_thread(verify_report, folder / "out", [path])
        if not verification.ok or result.task_id != id or result.summary is None:
            raise Wrong(f"its report does not verify: {verification.mismatches or result}")
        self.reports += 1

    async def agent(self, id, layout):
        goal = _GOAL + " ".join(random.Random(id).sample(KINDS, len(KINDS)))
        result = await self._finish(AgentLoop.run, AgentRequest(goal=goal, tools=KINDS), id, layout)
        turns = await _storing(result.turns.load, self._ditto.artifacts)
        seen = [(each.resolved_tool_name, each.status) for turn in turns for each in turn.observations]
        self.outcomes[id] = seen
        if result.status != "completed" or {kind for kind, _ in seen} != set(KINDS):
            raise Wrong(f"it ended with {result.stop_reason} after {seen}")

    async def conversation(self, id, layout):
        source = ReleaseSource(sha256=(await _storing(self._ditto.artifacts.put, SOURCE)).sha256)
        setup = ReleaseSetup(source=source, idle_seconds=10)
        talk = Conversation(self._ditto, RELEASE, id, setup, layout=layout)
        turns = [("Write a release report on Atlas.", "needs_clarification"), (REQUEST, "completed")]
        for number, (text, status) in enumerate(turns, 1):
            state = await _reconnecting(talk.send, text, message_id=f"m{number}")
            if (state.revision, state.status) != (number, status):
                raise Wrong(
                    f"message {number} gave revision {state.revision}, {state.status} ({state.reason})"
                )
        if b"Search now tolerates typos" not in await _storing(
            self._ditto.artifacts.get, state.view.artifact.sha256
        ):
            raise Wrong("its draft lacks the source's changes")

    async def _finish(self, loop, input, id, layout):
        handle = await _reconnecting(self._ditto.start, loop, input, id=id, layout=layout)
        # Waiting starts nothing, so a task that Temporal has lost is TASK_NOT_FOUND.
        return await _reconnecting(handle.result)


async def _repeating(code, call, *arguments, **options):
    while True:
        try:
            return await call(*arguments, **options)
        except DittoError as error:
            if error.code != code:
                raise
            await asyncio.sleep(1)


_reconnecting = partial(_repeating, "TEMPORAL_ERROR")
_storing = partial(_repeating, "ARTIFACT_STORE_UNAVAILABLE")
