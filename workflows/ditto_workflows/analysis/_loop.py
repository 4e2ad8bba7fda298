"""The Loop of every mode: Restore, Material, Context, Plan, Execute, Explain and Deliver."""

from contextlib import suppress
from itertools import count
from typing import Any, Literal, NamedTuple

from pydantic import JsonValue

from ditto_runtime import Artifact, DittoError, Loop, Message, Sample, Stored, Task, ToolContract
from ditto_runtime._internal import lookup

from .. import _stages as stages
from .._stages import ToolName
from . import _graphs as graphs
from . import _prompts as prompts
from ._contracts import EarlierTask, Executed, Explained, Explanation, Looked, Planned, Proposal, Publication
from ._definition import ModeDefinition, offered_name
from ._dialog import ModelDialog
from ._interpretation import reply_schema
from ._material import Material
from ._report import Author, Failure, Result
from ._request import Plan, Request
from ._tool_io import Check, Outcome, Refused

CHECKPOINTS = ("material", "plan", "outcome", "interpretation")


class _Candidate(NamedTuple):
    planned: Planned
    author: Author | None
    error: DittoError


class Analysis:
    """One run of one task. A stage that an earlier run saved is not done again, but delivery checks it again."""

    def __init__(self, mode: ModeDefinition, task: Task[Request]) -> None:
        self.mode, self.task_id = mode, task.id
        self.request = mode._prepare(task.input)
        self.loop = Loop(task, checkpoints=CHECKPOINTS)
        self._refused: list[_Candidate] = []

    async def run(self) -> Result:
        loop, request = self.loop, self.request
        saved = await self._restore()

        if "material" in saved:
            material = Material.model_validate(saved["material"])
        elif request._follows:
            material = await self._follow(request._follows)
        else:
            gathering = graphs.Gathering(
                request=request, tool=ToolName.of(self.mode.material), save_as=self._key("material")
            )
            material = await loop.run(graphs.material, gathering, key="material")
        loop.checkpoint("material")

        if "outcome" in saved:
            executed = Executed.model_validate(saved["outcome"])
        else:
            try:
                executed = await self._plan_and_execute(material)
            except DittoError as error:
                await self._salvage(error, material)
                raise
            await loop.run(stages.save, (stages.draft(self._key("outcome"), executed),), key="save-outcome")
        loop.checkpoint("plan")
        loop.checkpoint("outcome")

        check, explained = self._check(material, executed), None
        if "interpretation" in saved:
            explained = Explained.model_validate(saved["interpretation"])
        elif request.explain:
            try:
                explained = await self._explain(check, executed)
            except DittoError as error:
                if self._reports(error):
                    await self._fail_with_report("explain", error, material, executed)
                raise
        loop.checkpoint("interpretation")

        earlier = Result.model_validate(saved["report"]) if "report" in saved else None
        publication = self._publication(material, executed, explained, earlier=earlier)
        publishing = graphs.Publishing(publication=publication, save_as=self._key("report"))
        result = await loop.run(graphs.publish, publishing, key="publish")
        await loop.run(stages.deliver, stages.delivery("report", result.summary, result.files), key="deliver")
        return result

    def _check(self, material: Material, executed: Executed) -> Check:
        return Check(request=self.request, material=material, plan=executed.plan, outcome=executed.outcome)

    def _publication(
        self, material: Material, executed: Executed, explained: Explained | None, **fields: Any
    ) -> Publication:
        authors = [executed.author, explained.author if explained else None]
        return Publication(
            mode=self.mode.name,
            reviews=self.mode.reviews,
            of=self._check(material, executed),
            interpretation=explained.interpretation if explained else None,
            authors=tuple(dict.fromkeys(filter(None, authors))),
            lookups=executed.looked,
            **fields,
        )

    def _reports(self, error: DittoError) -> bool:
        """Tell whether a task that ends with this error can still be given a report, which needs sound stores."""
        entry = lookup(error.code)
        return self.loop._revision >= 3 and not entry.store and entry.kind.fault != "data"

    async def _salvage(self, error: DittoError, material: Material) -> None:
        """Report the last refused plan that the mode can make something of."""
        if not (self.mode._salvage and self._reports(error)):
            return
        for number, (planned, author, why) in reversed(list(enumerate(self._refused))):
            refused = Refused(job=planned.job, code=why.code, message=why.message)
            salvaging = graphs.Salvaging(tool=ToolName.of(self.mode._salvage), refused=refused)
            try:
                made = await self.loop.run(graphs.salvage, salvaging, key=f"salvage-{number}")
            except DittoError:
                continue
            executed = Executed(plan=planned.plan, outcome=Stored[Outcome](**dict(made)), author=author)
            await self._fail_with_report("plan", error, material, executed)

    async def _fail_with_report(
        self, stage: Literal["plan", "explain"], error: DittoError, material: Material, executed: Executed
    ) -> None:
        """Raise the error with a `Result` in its details, unless that cannot be written."""
        message = prompts.without_log(error.message) if stage == "plan" else ""
        failure = Failure(stage=stage, code=error.code, message=message)
        publication = self._publication(material, executed, None, failure=failure)
        with suppress(DittoError):
            result = await self.loop.run(graphs.publish_failure, publication, key="publish-failure")
            error = error._with_details(result=result.model_dump(mode="json"))
        raise error

    async def _restore(self) -> dict[str, JsonValue]:
        names = {self._key(name): name for name in ("material", "outcome", "interpretation", "report")}
        saved = await self.loop.run(stages.recall, tuple(names), key="restore")
        return {names[key]: content for key, content in saved.items()}

    async def _follow(self, id: str) -> Material:
        keys = tuple(stages.memory_key(id, "analysis", name) for name in ("material", "report"))
        saved = await self.loop.run(stages.recall, keys, key="restore-earlier")
        if len(saved) < len(keys):
            raise DittoError(
                "TASK_NOT_FOUND", f"There is no completed data task {id} to follow in this tenant."
            )
        earlier = EarlierTask.model_validate({"material": saved[keys[0]], "result": saved[keys[1]]})
        if earlier.material.sources[0].kind == "database":
            self.mode._check_database([earlier.material.sources[0].name], self.request.read)
        following = graphs.Following(earlier=earlier, save_as=self._key("material"))
        return await self.loop.run(graphs.follow_up, following, key="material")

    async def _plan_and_execute(self, material: Material) -> Executed:
        mode, request = self.mode, self.request
        lookups = {offered_name(tool): tool for tool in mode.lookups} if material.partial else {}
        if request.plan is not None or not (mode._takes_arguments or (lookups and request.explain)):
            given = request.model_copy(update={"plan": request.plan or Plan(tool=mode.tool.name)})
            proposal = Proposal(request=given, material=material, tools=(mode.tool.name,))
            planned = await self.loop.run(graphs.read_plan, proposal, key="read-plan")
            self.loop.checkpoint("plan")
            return await self._execute(planned, material, "given", None)

        in_place = any(source.kind == "database" for source in material.sources)
        prompt = mode.prompt.replace("SQLite", "PostgreSQL") if in_place else mode.prompt
        if lookups:
            # A small model calls the tool that it has read of last, and a look is seldom what a question needs.
            parts = [prompt, mode._lookups_prompt]
            prompt = "\n\n".join(reversed(parts) if mode._answers_in_sql else parts)
        system = Message(role="system", content=f"{prompt}\n\n{prompts.PLAN}")
        question = Message(role="user", content=(material.brief, prompts.request(request.instruction)))
        dialog = await ModelDialog.open(self.loop, mode, self.request, "plan", [system, question])
        found: list[Looked] = []
        steps_left = mode._max_lookups
        for turn in count():
            offered = lookups if steps_left > 0 else {}
            reply = await dialog.ask(mode._schemas[bool(offered)])
            try:
                tools = (mode.tool.name, *offered)
                proposal = Proposal(
                    request=request, material=material, tools=tools, reply=reply.message.parts[0]
                )
                planned = await self.loop.run(graphs.read_plan, proposal, key=f"read-plan-{turn}")
                if planned.tool in offered:
                    steps_left -= 1
                    seen = await self._run_lookup(offered[planned.tool], planned, turn)
                    if isinstance(seen, Artifact):
                        found.append(Looked(plan=planned.plan, answer=seen))
                    warning = [] if steps_left else [prompts.NO_MORE_LOOKUPS]
                    await dialog.answer(seen, *warning)
                    continue
                self.loop.checkpoint("plan")
                executed = await self._execute(planned, material, str(turn), _author(reply))
                answers = tuple(each.answer for each in found)
                return executed.model_copy(update={"lookups": answers, "looked": tuple(found)})
            except DittoError as error:
                await dialog.refuse(error)
        raise AssertionError("unreachable")

    async def _run_lookup(self, tool: ToolContract[Any, str], planned: Planned, turn: int) -> Artifact | str:
        """Give what a lookup found, or why it was refused. A refusal costs a lookup, and no repair."""
        execution = graphs.Execution(tool=ToolName.of(tool), job=planned.job)
        try:
            return await self.loop.run(graphs.execute, execution, key=f"lookup-{turn}")
        except DittoError as error:
            if not self.mode._is_correctable(error):
                raise
            return f"That was refused:\n{error.message}"

    async def _execute(
        self, planned: Planned, material: Material, turn: str, author: Author | None
    ) -> Executed:
        execution = graphs.Execution(tool=ToolName.of(self.mode.tool), job=planned.job)
        tools = [*map(ToolName.of, self.mode.checks), *(ToolName(name=name) for name in self.request.checks)]
        try:
            made = await self.loop.run(graphs.execute, execution, key=f"execute-{turn}")
            executed = Executed(plan=planned.plan, outcome=Stored[Outcome](**dict(made)), author=author)
            for index, tool in enumerate(tools):
                call = stages.Call(tool=tool, input=self._check(material, executed))
                await self.loop.run(stages.call_tool, call, key=f"check-{turn}-{index}")
        except DittoError as error:
            self._refused.append(_Candidate(planned, author, error))
            raise
        return executed

    async def _explain(self, check: Check, executed: Executed) -> Explained:
        mode = self.mode
        evidence = await self.loop.run(graphs.evidence, executed, key="evidence")
        cites = not mode._answers_in_sql
        rules = [
            prompts.EXPLAIN,
            prompts.EVIDENCE if cites else "",
            prompts.ISSUES if mode.reviews else "",
            mode.guidance,
        ]
        sources = (check.material.brief, *executed.lookups) if mode.reviews else ()
        messages = [
            Message(role="system", content="\n".join(filter(None, rules))),
            Message(
                role="user", content=(*sources, *evidence.parts, prompts.request(self.request.instruction))
            ),
        ]
        dialog = await ModelDialog.open(self.loop, mode, self.request, "explain", messages)
        for turn in count():
            reply = await dialog.ask(reply_schema(cites=cites, reviews=mode.reviews))
            explanation = Explanation(of=check, reply=reply.message.parts[0], reviews=mode.reviews)
            verifying = graphs.Verifying(
                explanation=explanation, author=_author(reply), save_as=self._key("interpretation")
            )
            try:
                return await self.loop.run(graphs.verify, verifying, key=f"verify-{turn}")
            except DittoError as error:
                await dialog.refuse(error)
        raise AssertionError("unreachable")

    def _key(self, name: str) -> str:
        return stages.memory_key(self.task_id, "analysis", name)


def _author(reply: Sample) -> Author:
    return Author(model=reply.model, scripted=reply.scripted)
