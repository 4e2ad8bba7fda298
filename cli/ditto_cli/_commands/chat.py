"""`dittoctl chat`."""

import sys
from pathlib import Path
from typing import Any

import click

from .._options import (
    JSON_FILE,
    Payload,
    TaskFlags,
    command,
    layout_option,
    model_option,
    name_argument,
    out_option,
)
from .._output import Output


@command("chat")
@click.option("--message", "-m", help="Send this one message.")
@click.option("--message-id", help="Names the message, so that sending it again is a no-op.")
@click.option("--choice", help="Take this one of the offered choices.")
@click.option(
    "--cancel", is_flag=True, help="Cancel the current request, and withdraw what it waits to have approved."
)
@click.option("--revision", type=int, help="The revision that you answer. The default is the current one.")
@click.option(
    "--token", help="That revision's view's token. With --revision, a waiting conversation needs it."
)
@click.option("--app", metavar="FILE.py|MODULE", help="Your own application, in place of the release report.")
@click.option(
    "--source",
    "paths",
    multiple=True,
    type=click.Path(path_type=Path),
    help="The release's source.json (else a sample), or an application's sources. Later turns remember it.",
)
@click.option(
    "--mode",
    help="The report's: goal, constraints, clarification, conversation (the default), choices or intent.",
)
@click.option(
    "--setup", "given", type=JSON_FILE, help="A JSON file with more of the setup, such as max_turns."
)
@click.option(
    "--max-repairs",
    type=click.IntRange(0, 20),
    help="How often a missing or wrong quote goes back to the model (2). Give it on the first turn.",
)
@model_option
@layout_option
@click.option(
    "--detach", is_flag=True, help="Return once the turn is accepted. Needs `dev` or your own workers."
)
@out_option
@name_argument
async def chat(
    out: Output,
    id: str,
    tenant: str,
    message: str | None,
    message_id: str | None,
    choice: str | None,
    cancel: bool,
    revision: int | None,
    token: str | None,
    app: str | None,
    paths: tuple[Path, ...],
    mode: str | None,
    given: dict[str, Any] | None,
    max_repairs: int | None,
    detach: bool,
    folder: Path | None,
    **options: Any,
) -> Payload:
    """Turn a vague request into a checked one, in the conversation ID.

    On a terminal it is interactive. With --message, --choice or --cancel it is one turn. With none of them and
    no terminal, it finishes what is left and prints the current view.
    """
    is_turn = message is not None or choice is not None
    if message is not None and choice is not None:
        raise click.UsageError("Give --message or --choice, not both.")
    if cancel and is_turn:
        raise click.UsageError("--cancel takes no --message or --choice.")
    if message_id is not None and message is None:
        raise click.UsageError("--message-id needs --message.")
    if not is_turn and (revision is not None or token is not None or detach):
        raise click.UsageError("--revision, --token and --detach need --message or --choice.")
    interactive = not (is_turn or cancel or out.json) and sys.stdin.isatty()

    from ditto_activities import Settings, Stores
    from ditto_activities._internal import read_opening
    from ditto_workflows.conversation import State
    from ditto_workflows.release import RELEASE

    from .._families.conversation._chat import Chat
    from .._families.conversation._setup import find_application, make_setup, opening_fields
    from .._families.release._source import pin_source, watch_source
    from .._loading import load_modules
    from .._session import task_session

    modules = load_modules([app] if app else [])
    application = find_application(modules) if modules else RELEASE
    settings = Settings.load()
    given = (given or {}) | ({"mode": mode} if mode else {})
    if max_repairs is not None:
        given["max_repairs"] = max_repairs
    async with await Stores.open(settings) as stores:
        opening = await read_opening(stores.memory, tenant, id)
        if not opening and (cancel or not (is_turn or interactive or given or paths)):
            out.say(f"Conversation {id} has not begun. Begin it with --message, or on a terminal.")
            return {"task_id": id, **State(id=id, status="new").model_dump(exclude={"id"})}
        fields, artifacts = opening_fields(application, opening) | given, stores.artifacts(tenant)
        if application is RELEASE:
            fields["source"] = await pin_source(fields.get("source"), paths, artifacts)
        elif paths:
            from ditto_activities import store_source

            fields["sources"] = [await store_source(path, artifacts) for path in paths]
    setup = make_setup(application, fields)
    if not (app or opening or paths or "source" in given):
        out.note("This is the sample source, about Atlas. Name your own with --source, under a new ID.")
    flags = TaskFlags(id=id, tenant=tenant, detach=detach, **options)
    needs_model = interactive or message is not None
    async with task_session(
        out, flags, *modules, needs_model=needs_model, settings=watch_source(out, settings, setup)
    ) as session:
        talk = Chat(session, application, setup, folder, app)
        if interactive:
            return await talk.converse()
        reply: dict[str, Any] = {"revision": revision, "token": token, "wait": not detach}
        if message is not None:
            turn = talk.conversation.send(message, message_id=message_id, **reply)
        elif choice is not None:
            turn = talk.conversation.choose(choice, **reply)
        elif cancel:
            turn = talk.conversation.cancel()
        else:
            turn = talk.conversation.resume()
        state = await talk.finish(turn)
        payload = await talk.present(state)
        talk.hint(state)
        return payload
