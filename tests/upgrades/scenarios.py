"""The tasks that are recorded. Between them they run every bundled workflow and Graph."""

import asyncio
from contextlib import suppress
from functools import partial

from ditto_activities import set_job_policy, store_source
from ditto_dev import ScriptedReply
from ditto_dev._demos import analysis_demos
from ditto_dev._demos._conversation import REQUEST, SOURCE, analyse
from ditto_dev._demos._jobs import failed_job
from ditto_dev._job_script import recover_job
from ditto_runtime import DeliveryReceipt, DittoError, TaskStopped
from ditto_workflows.agent import AgentLoop, AgentOptions, AgentRequest, Session
from ditto_workflows.analysis import Request
from ditto_workflows.conversation import Conversation
from ditto_workflows.jobs import JobPolicy, JobRecovery
from ditto_workflows.release import RELEASE, ReleaseSetup, ReleaseSource
from tests.upgrades.office import calling

DEMOS = {demo.mode.name: demo for demo in analysis_demos()}
VAGUE = "Write a release report on Atlas."
_BAD_PLAN = {"tool": "data_query", "arguments": {"sql": "SELECT nothing FROM nowhere"}}

_INVENTED = {"summary": "There are 987 orders.", "insights": [{"text": "There are 987."}]}


class Scripts(dict):
    """Scripts by the name of the model, so that tasks can run at once against one server."""

    def __call__(self, request):
        return self[request.body["model"]](request)


class Scene:
    """One task's ID, layout and folder."""

    def __init__(self, ditto, scripts, folder, id, layout):
        self.ditto, self.id, self.layout, self.folder = ditto, id, layout, folder / layout / id
        self.folder.mkdir(parents=True)
        self._scripts = scripts

    def model(self, script):
        self._scripts[self.id] = script
        return f"openai:{self.id}"

    async def start(self, loop, input, script, **options):
        self.input = input
        options = {"model": self.model(script), "id": self.id, "layout": self.layout} | options
        return await self.ditto.start(loop, input, **options)

    async def analyse(self, mode, script=None, *, paths=(), stop_after=None, **fields):
        demo = DEMOS[mode]
        paths = [*demo.write(self.folder), *paths]
        sources = [await store_source(path, self.ditto.artifacts) for path in paths]
        sources = [source.model_copy(update={"path": source.name}) for source in sources]
        request = Request(sources=sources, **{**demo.request, **fields})
        return await (
            await self.start(demo.mode.run, request, script or demo.script, stop_after=stop_after)
        ).result()

    async def agent(self, *calls, model=None, **fields):
        request = AgentRequest(goal="Do the office's work.", tools=("send", "pay", "page"), **fields)
        return await self.start(AgentLoop.run, request, calling(*calls), **{"model": model} if model else {})

    def session(self, script, **options):
        agent = AgentOptions(tools=("send", "pay"))
        return Session(self.ditto, agent, self.id, model=self.model(script), layout=self.layout, **options)

    async def talk(self, **setup):
        source = ReleaseSource(sha256=(await self.ditto.artifacts.put(SOURCE)).sha256)
        self.input = ReleaseSetup(source=source, **setup)
        model = self.model(analyse)
        return Conversation(self.ditto, RELEASE, self.id, self.input, model=model, layout=self.layout)


async def asked(handle):
    """Wait until the task asks a person, and give the ask's ID."""
    while True:
        with suppress(DittoError):  # A busy worker can miss the query's deadline.
            for approval in (await handle.progress()).approvals:
                return approval.id
        assert (await handle.describe()).status == "running", await handle.result()
        await asyncio.sleep(0.3)


def _first(plan, mode):
    """Give a demo's script, with another plan before its own."""

    def script(request):
        is_first = request.schema_name == "Plan" and all(m["role"] != "assistant" for m in request.messages)
        return plan if is_first else DEMOS[mode].script(request)

    return script


async def _failing(code, awaitable):
    try:
        await awaitable
    except DittoError as error:
        assert error.code == code, error
    else:
        raise AssertionError(f"The task did not end with {code}.")


async def _repaired(scene):
    await scene.analyse("query", _first(_BAD_PLAN, "query"))


async def _failed(scene):
    await _failing("SQL_ERROR", scene.analyse("query", lambda _: _BAD_PLAN, max_repairs=0))


async def _unexplained(scene):
    def script(request):
        return DEMOS["query"].script(request) if request.schema_name == "Plan" else _INVENTED

    await _failing("CLAIM_REJECTED", scene.analyse("query", script, max_repairs=0))


async def _unproven(scene):
    plan = {
        "tool": "code_patch",
        "arguments": {"edits": [{"path": "test_new.py", "expected_sha256": None, "content": "A = 1\n"}]},
    }
    await _failing("PROTECTED_FILE", scene.analyse("code_modification", plan=plan))


async def _following(scene):
    demo, id = DEMOS["query"], f"{scene.id}-earlier"
    sources = [await store_source(path, scene.ditto.artifacts) for path in demo.write(scene.folder)]
    await (
        await scene.start(demo.mode.run, Request(sources=sources, **demo.request), demo.script, id=id)
    ).result()
    look = {"tool": "look_at_data", "arguments": {"sql": "SELECT DISTINCT status FROM sales"}}
    request = Request(sources=[{"path": id, "is_task": True}], **demo.request)
    await (await scene.start(demo.mode.run, request, _first(look, "query"))).result()


async def stopped(scene):
    with suppress(TaskStopped):
        await scene.analyse("query", stop_after="interpretation")


async def _looking(scene):
    large = scene.folder / "notes.txt"
    large.write_text("A line that makes the project too large for a prompt.\n" * 10_000)
    lookup = {"tool": "repository_read", "arguments": {"path": "invoice.py"}}
    await scene.analyse("code_search", _first(lookup, "code_search"), paths=[large])


async def _agent(scene):
    calls = [("send", {"outcome": outcome}) for outcome in ("done", "failed", "unknown")]
    handle = await scene.agent(
        ("shop__stock", {"item": "tea"}), *calls, ("pay", {"cents": 1}), mcp=("shop",), verifier="check"
    )
    await handle.approve(await asked(handle))
    assert (await handle.result()).status == "completed"


async def _compacting(scene):
    handle = await scene.agent(*[("page", {"number": number}) for number in range(5)], model="small")
    assert (await handle.result()).status == "completed"


async def _local(scene):
    """The second call meets the first one's receipt, and is handed on to an ordinary activity."""
    request = AgentRequest(goal="Do the office's work.", tools=("note",))
    handle = await scene.start(AgentLoop.run, request, calling(*[("note", {"text": "Seen."})] * 2))
    assert (await handle.result()).status == "completed"


async def _asking(scene):
    await asked(await scene.agent(("pay", {"cents": 2})))


async def _cancelled(scene):
    await asked(handle := await scene.agent(("pay", {"cents": 3})))
    await handle.cancel()
    await _failing("CANCELLED", handle.result())


async def _undone(scene):
    """A call that was refused has nothing to undo, which takes the same commands."""
    id, script = f"{scene.id}-refused", calling(("send", {"outcome": "failed"}))
    request = AgentRequest(goal="Do the office's work.", tools=("send",))
    await (await scene.start(AgentLoop.run, request, script, id=id)).result()
    assert not await scene.ditto.run("ditto.undo", f"{id}/action-0-0/call", id=scene.id, layout=scene.layout)


async def _delegating(scene):
    scene._scripts["clerk"] = calling(("pay", {"cents": 4}))
    request = AgentRequest(goal="Have the bill paid.", tools=("clerk",))
    handle = await scene.start(AgentLoop.run, request, calling(("clerk", {"goal": "Pay the bill."})))
    await handle.approve(await asked(handle))
    assert (await handle.result()).status == "completed"


def _obeying(request):
    """Do what the last message says."""
    return {
        "Pay.": ScriptedReply(calls=[("pay", {"cents": 5})]),
        "Ask.": ScriptedReply(calls=[("ask_user", {"question": "Which bill?"})]),
        "Fail.": ScriptedReply("The key was refused.", status=401),
    }.get(request.messages[-1]["content"], "Done.")


async def _session_closed(scene):
    """Its turns are steered, interrupted, ended by a question and failed."""
    session = scene.session(_obeying, idle_seconds=5)
    await session.submit("Pay.", message_id="steered")
    ask = await asked(session.handle)
    await session.submit("Be brief.", steer=True)
    await session.messages()
    await session.handle.approve(ask)
    assert (await session.send("Pay.", message_id="steered")).status == "completed"
    await session.submit("Pay.", message_id="interrupted")
    await asked(session.handle)
    await session.interrupt()
    assert (await session.send("Ask.")).stop_reason == "question"
    with suppress(DittoError):
        await session.send("Fail.")
    assert (await session.send("Thanks.")).status == "completed"
    await session.handle.result()


async def _session_waiting(scene):
    assert (await scene.session(_obeying).send("Hello.")).status == "completed"


async def _job(scene):
    with failed_job(scene.folder, "transient", scene.id) as (_, request):
        policy = JobPolicy(principals=(request.principal,), origins=(request.origin,))
        await set_job_policy(scene.ditto.stores, policy, tenant=scene.ditto.tenant, task_id=scene.id)
        await (await scene.start(JobRecovery.run, request, recover_job)).result()


async def _talk_closed(scene):
    talk = await scene.talk(idle_seconds=5)
    assert (await talk.send(REQUEST)).status == "completed"
    await scene.ditto.task(scene.id).result()


async def _talk_waiting(scene):
    talk = await scene.talk(mode="choices")
    await talk.send(VAGUE)
    offered = await talk.send(REQUEST)
    assert (await talk.choose(offered.view.choices[0].id)).status == "completed"


async def _talk_long(scene):
    """Once turns have left the window, each message ID is looked up in Memory."""
    talk = await scene.talk()
    for _ in range(5):
        await talk.send(VAGUE + " Please." * 900)


async def _talk_renewed(scene):
    """After a fault, a conversation continues as new."""
    talk = await scene.talk()
    await _failing("DELIVERY_FAILED", talk.send(VAGUE))
    assert (await talk.resume()).status == "needs_clarification"


class Outbox(set):
    """An output sink that rejects the first delivery of `conversation-renewed`, for each tenant."""

    async def deliver(self, tenant, task_id, delivery):
        if task_id == "conversation-renewed" and tenant not in self:
            self.add(tenant)
            return DeliveryReceipt(delivery_id=delivery.delivery_id, status="rejected", error="It is full.")
        return DeliveryReceipt(delivery_id=delivery.delivery_id, status="accepted")


SCENARIOS = {
    **{mode: partial(Scene.analyse, mode=mode) for mode in DEMOS},
    "query-repaired": _repaired,
    "query-failed": _failed,
    "query-stopped": stopped,
    "query-unexplained": _unexplained,
    "query-following": _following,
    "code_modification-unproven": _unproven,
    "code_search-lookup": _looking,
    "agent": _agent,
    "agent-compacting": _compacting,
    "agent-local": _local,
    "agent-asking": _asking,
    "agent-cancelled": _cancelled,
    "undo": _undone,
    "agent-delegating": _delegating,
    "session-closed": _session_closed,
    "session-waiting": _session_waiting,
    "job": _job,
    "conversation-closed": _talk_closed,
    "conversation-waiting": _talk_waiting,
    "conversation-long": _talk_long,
    "conversation-renewed": _talk_renewed,
}
