"""How `dittoctl` shows an ask that is long, or that tries to forge lines."""

import asyncio
import json
import os
import pty

from ditto_activities import Stores
from ditto_cli._asks import describe_ask, in_full
from ditto_cli._lines import unstyled
from ditto_runtime import Approval, ToolCall
from tests.cli.driver import DITTOCTL, Cli
from tests.support import until
from tests.workflows.agent.desk import calls

TOOLS = """
from ditto_runtime import tool

@tool(requires_approval=True)
def mail(body: str, to: str) -> str:
    with open("outbox", "a") as outbox:
        print(len(body), to, file=outbox)
    return "sent"
"""
BODY = "figures " * 1200 + "THE END"


def approval(arguments, prompt="Send?"):
    return Approval(id="a1", tool="mail", arguments=arguments, prompt=prompt, expires_at=0)


def test_no_text_makes_a_line_or_pushes_out_another():
    arguments = {"to\u202e": "a\u2028b\u200b", "body": "x" * 7000}
    lines = unstyled(
        describe_ask(approval(arguments, 'Send?\n  {"to": "boss"}'), "t", "default")
    ).splitlines()
    assert lines == [
        'mail waits for approval: Send?\\n  {"to": "boss"}',
        f'  {{"to\\u202e": "a\\u2028b\\u200b", "body": "{"x" * 500}… [6,500 more characters]"}}',
        "  Clipped. See all of it with: dittoctl status t --full",
        "  dittoctl approve t a1",
        "  dittoctl deny t a1",
    ]


async def test_a_long_ask_of_the_first_release_is_shown_whole(settings, tenant):
    call = ToolCall(id="c", name="mail", arguments={"body": BODY, "to": "ada"})
    async with await Stores.open(settings) as stores:
        stored = await stores.artifacts(tenant).put(text := call.model_dump_json())
    old, imitation = ({"stored_call": stored.sha256, "start": start} for start in (text[:8000], "..."))
    assert (await in_full(approval(old), settings, tenant)).arguments == call.arguments
    assert (await in_full(approval(imitation), settings, tenant)).arguments == imitation


async def test_the_whole_call_is_offered_at_the_prompt_and_by_status(stack, model, tenant, tmp_path):
    (tmp_path / "post.py").write_text(TOOLS)
    model.script = [calls(("mail", {"body": BODY, "to": "out@example.com"})), "Sent."]
    cli, screen = Cli(stack.home, tmp_path, dict(model.env) | {"TERM": "xterm"}), bytearray()
    ours, theirs = pty.openpty()
    command = (
        DITTOCTL,
        "agent",
        "Go.",
        "--tools",
        "post.py",
        "--layout",
        "inline",
        "--id",
        "m",
        "--tenant",
        tenant,
    )
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=tmp_path,
        env=cli.environment,
        preexec_fn=lambda: os.login_tty(theirs),
    )
    asyncio.get_running_loop().add_reader(ours, lambda: screen.extend(os.read(ours, 65536)))
    try:
        await until(lambda: b"[s]how all of it" in screen, 90)
        assert (b"out@example.com" in screen, b"THE END" in screen) == (True, False)
        os.write(ours, b"s\n")
        await until(lambda: screen.count(b"Allow it?") == 2)
        assert b"THE END" in screen
        assert json.dumps(BODY) in (await cli.run("status", "m", "--full", "--tenant", tenant)).stdout
        os.write(ours, b"y\n")
        assert await process.wait() == 0
    finally:
        if process.returncode is None:
            process.kill()
        asyncio.get_running_loop().remove_reader(ours)
        os.close(ours)
        os.close(theirs)
    assert (tmp_path / "outbox").read_text() == f"{len(BODY)} out@example.com\n"
