"""A demo for each of a conversation's six capabilities."""

from functools import partial

from ditto_cli._options import Payload
from ditto_cli._presenter import Demo, DemoCall
from ditto_cli._session import task_session
from ditto_dev._internal import DIALOGUES, analyse
from ditto_workflows.release import RELEASE

from ..conversation._chat import Chat
from ..conversation._setup import make_setup
from ._source import pin_source


async def _run(mode: str, call: DemoCall) -> Payload:
    async with task_session(call.out, call.flags, script=analyse) as session:
        setup = make_setup(RELEASE, {"mode": mode, "source": await pin_source(None, (), session.artifacts)})
        talk = Chat(session, RELEASE, setup, call.folder)
        for number, message in enumerate(DIALOGUES[mode].messages, 1):
            call.out.say(f"\n> {message}", "bold")
            state = await talk.conversation.send(message, message_id=f"demo-{number}")
            payload = await talk.present(state)
        talk.hint(state)
        return payload


DEMOS = [Demo(mode, dialogue.summary, partial(_run, mode)) for mode, dialogue in DIALOGUES.items()]
