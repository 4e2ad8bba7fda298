"""INFER.REASONING.SAMPLE."""

import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from ditto_runtime import Artifact, DittoError, Message, Sample, ToolCall, ToolSchema, Usage, digest
from ditto_runtime._internal import Step, nodes

from .._parts import by_reference, check_answer_size
from .._services import Services
from ..events._publisher import LiveReply
from ..forks._fork import Fork
from ..models._bad_replies import BadReply, Rejection
from ..models._messages import ModelReply
from ..stores._memos import Memos
from ._prompt import PromptBuilder

_ASKS = 3


async def sample(services: Services, step: Step, request: nodes.SampleRequest) -> Sample:
    """Give the reply that this step got before, or else ask the model. Of two attempts, the first to save wins."""
    memos = Memos(services.stores.memory, step)
    # The model is left out, so that a task that failed on one can be finished on another.
    asked = request.model_dump(mode="json", exclude={"model"}, exclude_defaults=True)
    name = f"sample/{step.path}/{digest(asked)[:32]}"
    record = await memos.get(name)
    if record is None:
        async with services.events.reply(step) as live:
            fork = Fork.of(services, step)
            reply = (fork and await fork.sample(name)) or await _ask(services, step, request, live)
            if reply.finish_reason == "length":
                return reply
            saved = reply.model_dump(mode="json", exclude_defaults=True)
            record = await memos.put(name, saved, events=await live.entry())
    return Sample.model_validate(record.content).model_copy(update={"memo_id": record.id})


async def _ask(services: Services, step: Step, request: nodes.SampleRequest, live: LiveReply) -> Sample:
    artifacts, prompts = services.stores.artifacts(step.tenant), PromptBuilder(services, step.tenant)
    items = await services.contexts.read(step, request.context) if request.context else []
    messages = [*filter(None, [request.system]), *(item.content for item in items), *request.messages]
    if not messages:
        raise DittoError("INVALID_INPUT", "A sample needs a prompt or a Context.")
    tools, schema = request.tools, request.output_schema
    if isinstance(tools, Artifact):
        tools = tuple(map(ToolSchema.model_validate, json.loads(await prompts.read(tools))))
    if isinstance(schema, Artifact):
        schema = dict(json.loads(await prompts.read(schema)))
    reply = await _usable_reply(
        lambda sent: prompts.ask(request.model, sent, tools, schema, request.generation, live),
        messages,
        live,
        has_tools=bool(tools),
    )
    _refuse_undeclared(reply.calls, tools)
    message = Message(
        role="assistant",
        content=await by_reference(reply.text, artifacts) if request.by_reference else reply.text,
        calls=reply.calls,
        vendor=reply.vendor and await by_reference(reply.vendor, artifacts),
    )
    check_answer_size(message)
    return Sample(
        message=message,
        finish_reason=reply.finish_reason,
        model=reply.model,
        usage=reply.usage,
        scripted=reply.scripted,
    )


async def _usable_reply(
    ask: Callable[[list[Message]], Awaitable[ModelReply]],
    messages: list[Message],
    live: LiveReply,
    *,
    has_tools: bool,
) -> ModelReply:
    """Tell the model of a bad reply, and ask again. The caller gets the last reply, and the usage of all."""
    spent: list[Usage | None] = []
    for _ in range(_ASKS):
        try:
            reply = await ask(messages)
        except BadReply as bad:
            # To a plain prompt, an empty reply is more likely the server's fault than the model's.
            if not (has_tools or messages[-1].role == "tool" or isinstance(bad.reply, Rejection)):
                raise
            problem = bad.message
            spent.append(bad.reply.usage)
            messages = [*messages, Message(role="assistant", content=bad.reply.text), bad.feedback]
            live.restart()
        else:
            live.reply = replace(reply, usage=reply.usage and _total([*spent, reply.usage]))
            return live.reply
    raise DittoError("INVALID_MODEL_OUTPUT", f"{_ASKS} replies in a row were unusable. {problem}")


def _total(usages: list[Usage | None]) -> Usage:
    """A reply that came without any count is not free."""
    total = sum(filter(None, usages), Usage())
    is_priced = all(usage and usage.cost is not None for usage in usages)
    return total if is_priced else total.model_copy(update={"cost": None})


def _refuse_undeclared(calls: Sequence[ToolCall], tools: Sequence[ToolSchema]) -> None:
    for call in calls:
        if all(call.name != tool.tool for tool in tools):
            raise DittoError(
                "UNDECLARED_ACTION", f"The model asked for {call.name[:80]!r}, which was not offered."
            )
