"""`dittoctl agent`."""

import sys
from dataclasses import replace
from typing import Any

import click

from .._options import (
    DOLLARS,
    JSON_FILE,
    NAME,
    SECONDS,
    Payload,
    TaskFlags,
    command,
    stream_option,
    task_options,
)
from .._output import Output


@command("agent")
@click.argument("goal", required=False)
@click.option(
    "--session", "session_id", type=NAME, help="Send GOAL as a message to this session, or start it."
)
@click.option(
    "--message-id", help="Names the message. Sending it again gives its answer, with no model call."
)
@click.option("--steer", is_flag=True, help="Join the session's running turn at its next step.")
@click.option("--interrupt", is_flag=True, help="End the session's running turn, or that of --message-id.")
@click.option(
    "--tools", "files", multiple=True, metavar="FILE.py|MODULE", help="Offer these tools, under their gates."
)
@click.option(
    "--tool",
    "names",
    multiple=True,
    metavar="NAME",
    help="Offer a tool that the worker has, such as memory_search.",
)
@click.option(
    "--mcp",
    multiple=True,
    metavar="NAME[=COMMAND|URL]",
    help="Offer an MCP server's tools. NAME alone is one in ditto.yaml.",
)
@click.option(
    "--attach",
    "attached",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    metavar="FILE",
    help="Send an image, a PDF or a text file with GOAL. Up to 100, of 50 MiB each.",
)
@click.option("--instructions", default="", help="Text for the system prompt.")
@click.option("--answer-schema", type=JSON_FILE, help="A JSON Schema that the answer must fit.")
@click.option("--verifier", metavar="TOOL", help="A read tool that must accept the answer.")
@click.option("--max-steps", type=click.IntRange(1), help="Model calls (50).")
@click.option("--max-actions", type=click.IntRange(0), help="Tool calls.")
@click.option("--max-repeated-actions", type=click.IntRange(1), help="Equal calls with equal outcomes (3).")
@click.option("--max-tokens", type=click.IntRange(1), help="Input and output tokens in all.")
@click.option("--max-cost", type=DOLLARS, help="US dollars for all model calls, such as 0.50.")
@click.option(
    "--max-session-cost", type=DOLLARS, help="US dollars for all of a session's turns (--max-cost)."
)
@click.option("--deadline-seconds", type=SECONDS, help="Time from the first start.")
@click.option(
    "--stop-after",
    type=click.Choice(["decision", "observation"]),
    help="Stop once the first of these is saved.",
)
@stream_option
@task_options
async def agent(
    out: Output,
    flags: TaskFlags,
    goal: str | None,
    session_id: str | None,
    message_id: str | None,
    steer: bool,
    interrupt: bool,
    files: tuple[str, ...],
    names: tuple[str, ...],
    mcp: tuple[str, ...],
    attached: tuple[str, ...],
    instructions: str,
    answer_schema: dict[str, Any] | None,
    verifier: str | None,
    stop_after: str | None,
    **limits: Any,
) -> Payload:
    """Let a model work on a goal with your tools.

    \b
    dittoctl agent "Refund order A-17" --tools shop.py --session ann --max-steps 10
    dittoctl agent "How much was that?" --tools shop.py --session ann

    The model can call only what you offer it. A spent budget gives a partial result and exit code 1.
    A session remembers its earlier turns and options. With no GOAL, on a terminal, this chats.
    """
    from ditto_activities import attach
    from ditto_workflows.agent import AgentLoop, AgentRequest, Budget

    from .._families import presenters
    from .._families.agent._calls import show_calls
    from .._families.agent._chat import Chat, interrupt_turn
    from .._families.agent._run import offered_tools, settings_with_servers, show_result
    from .._loading import load_modules
    from .._session import task_session

    chats = goal is None and not (interrupt or out.json or flags.detach) and sys.stdin.isatty()
    _check_flags(chats)
    if session_id is not None:
        flags = replace(flags, id=session_id)
        out.task_id = session_id
    if interrupt:
        return await interrupt_turn(out, flags, message_id)
    modules = load_modules(files)
    options: dict[str, Any] = {
        "tools": (*offered_tools(modules, verifier), *names) or None,
        "mcp": tuple(entry.partition("=")[0] for entry in mcp) or None,
        "instructions": instructions or None,
        "answer_schema": answer_schema,
        "verifier": verifier,
    }
    options, limits = _given(options), _given(limits)
    defined = dict(entry.split("=", 1) for entry in mcp if "=" in entry)
    async with task_session(
        out,
        flags,
        *modules,
        needs_model=chats or goal is not None,
        settings=settings_with_servers(defined),
        own_worker=bool(defined),
        presenters=presenters(modules),
    ) as session:
        attachments = tuple([await attach(session.artifacts, path) for path in attached])
        if goal is not None and session_id is None:
            request = AgentRequest(goal=goal, attachments=attachments, budget=Budget(**limits), **options)
            if not flags.detach:
                await show_calls(session)
            result = await session.run(AgentLoop.run, request, stop_after=stop_after)
            return await show_result(session.result_context(), result)
        chat = await Chat.open(session, options, limits)
        if goal is not None:
            return await chat.say(goal, message_id, attachments, steer)
        return await chat.converse(attachments) if chats else await chat.show_messages()


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _check_flags(chats: bool) -> None:
    given = click.get_current_context().params
    goal, in_session = given["goal"], chats or given["session_id"] is not None
    if goal is None and not in_session:
        raise click.UsageError("Missing argument 'GOAL'. Without one, run this on a terminal to chat.")
    if goal is not None and not goal.strip():
        raise click.UsageError("GOAL is empty. Say what the agent should do.")
    if given["session_id"] and given["id"]:
        raise click.UsageError("Give --session or --id, not both. A session's name is its ID.")
    if in_session and given["stop_after"]:
        raise click.UsageError("A session has no --stop-after. End a turn with --interrupt.")
    for name in ("message_id", "steer", "interrupt", "max_session_cost"):
        if not in_session and given[name] is not None and given[name] is not False:
            raise click.UsageError(f"--{name.replace('_', '-')} needs --session.")
    if given["attached"] and goal is None and not chats:
        raise click.UsageError("--attach needs a GOAL, which says what to do with the file.")
    if given["interrupt"] and goal is not None:
        raise click.UsageError("--interrupt takes no GOAL. Send the next message afterwards.")
    if goal is None and not given["interrupt"] and (given["message_id"] or given["steer"] or given["detach"]):
        raise click.UsageError("--message-id, --steer and --detach need a GOAL, which is the message.")
