"""Reads what a model wrote, and shows it what it may cite."""

import asyncio
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ditto_activities._engine._parts import read_text
from ditto_activities._publishing._integrity import intact, rejected
from ditto_runtime import DittoError, Stored, ToolContext, ToolError, tool
from ditto_runtime._internal import canonical_json
from ditto_workflows.analysis import Check, Interpretation, Job, Plan
from ditto_workflows.analysis._internal import (
    EVIDENCE,
    READ_PLAN,
    VERIFY,
    BoundInterpretation,
    Executed,
    Explanation,
    Planned,
    Proposal,
)

from ._work import HOUR
from .code._project import issues_out_of_scope, open_project
from .code.repository._reading import source_lines
from .data._follow_up import earlier_tasks
from .evidence._catalog import catalog, render_catalog
from .evidence._check import Grounds, bind_interpretation, questions

ModelT = TypeVar("ModelT", bound=BaseModel)

_PLAN_SHOWN = 6000


@tool(READ_PLAN, effect="read", controller_only=True, fresh=True)
async def read_plan(proposal: Proposal, context: ToolContext) -> Planned:
    plan = proposal.request.plan
    if proposal.reply is not None:
        plan = _parse(Plan, await read_text(proposal.reply, context.artifacts), _invalid_plan)
    if plan is None or plan.tool not in proposal.tools:
        raise _invalid_plan(f'"tool" must be {" or ".join(proposal.tools)}.')
    job = Job[Any](request=proposal.request, material=proposal.material, arguments=plan.arguments)
    return Planned(
        tool=plan.tool,
        plan=await Stored[Plan].put(context.artifacts, plan),
        job=await Stored[object].put(context.artifacts, job),
    )


@tool(EVIDENCE, effect="read", controller_only=True)
async def evidence(executed: Executed, context: ToolContext) -> str:
    with intact("outcome"):
        plan = await executed.plan.load(context.artifacts)
        outcome = await executed.outcome.load(context.artifacts)
    call = json.dumps(plan.model_dump(), ensure_ascii=False)
    shown = call if len(call) <= _PLAN_SHOWN else f"{call[:_PLAN_SHOWN]} (cut)"
    values = render_catalog(catalog(outcome.result))
    return f"This call was run:\n{shown}\n\nThe values of its result, as pointer = value:\n{values}"


@tool(VERIFY, effect="read", controller_only=True, fresh=True, timeout=HOUR)
async def verify(explanation: Explanation, context: ToolContext) -> BoundInterpretation:
    reply = _parse(Interpretation, await read_text(explanation.reply, context.artifacts), rejected)
    against = await grounds(explanation.of, explanation.reviews, context)
    interpretation, problems = await asyncio.to_thread(bind_interpretation, reply, against)
    with intact("snapshot"):
        problems += await issues_out_of_scope(reply, explanation.of.material, context)
    if problems:
        raise rejected("\n".join(problems))
    return interpretation


async def grounds(of: Check, reviews: bool, context: ToolContext) -> Grounds:
    """A review may end without an issue, unless the outcome's evidence has `fault_found`."""
    with intact("outcome"):
        outcome, plan = await of.outcome.load(context.artifacts), await of.plan.load(context.artifacts)
        notes = await of.material.notes.load(context.artifacts) if of.material.notes else ()
        earlier = await earlier_tasks(of.material, context.artifacts)
    with intact("snapshot"):
        folder = await open_project(of.material, context) if reviews else None
    return Grounds(
        outcome.result,
        questions(earlier, of.request.instruction),
        plan.arguments,
        notes,
        sources=partial(source_text, folder) if folder else None,
        needs_issues=reviews and outcome.evidence.get("fault_found") is True,
    )


def source_text(folder: Path, path: str) -> str | None:
    try:
        # A lone carriage return ends no line in what the model was shown.
        return "\n".join(source_lines(folder, path)).replace("\r", " ")
    except DittoError:
        return None


def _invalid_plan(reason: str) -> ToolError:
    return ToolError(reason, code="INVALID_PLAN")


def _parse(kind: type[ModelT], text: str, refusal: Callable[[str], ToolError]) -> ModelT:
    try:
        parsed = kind.model_validate_json(text)
        canonical_json(parsed.model_dump())
    except ValidationError as error:
        raise refusal(f"The reply is not the JSON object asked for: {DittoError.of(error).message}") from None
    except ValueError:
        raise refusal("JSON has no NaN or infinity.") from None
    return parsed
