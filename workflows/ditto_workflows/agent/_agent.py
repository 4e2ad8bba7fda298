"""An agent as a declaration."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from typing import Any, Generic, TypeAlias, Union, cast

from pydantic import JsonValue, TypeAdapter, ValidationError
from temporalio import workflow

from ditto_runtime import (
    Artifact,
    Catalog,
    DittoError,
    Generation,
    Loop,
    Stored,
    Task,
    Tool,
    ToolContract,
    Usage,
    define_loop,
)
from ditto_runtime._internal import Part, as_fault

from . import _graphs as graphs
from . import _session_stages
from ._attachments import Goal, checked_goal
from ._contracts import Closed, Opening, Rules
from ._delegate import Delegate, tool_name, workflow_name
from ._delegation import Allowance, Assignment, as_sub_agent, report
from ._loop import CHECKPOINTS, AgentRun, Continue
from ._request import AgentOptions, Budget
from ._result import AgentResult, AnswerT, Tally
from ._session_loop import define_session
from ._state import Declaration, State
from ._watching import CallLog

Named: TypeAlias = Union[Tool, ToolContract[Any, Any], str, "Agent[Any]"]


@dataclass(frozen=True)
class Agent(Generic[AnswerT]):
    """Give an agent to a worker, and it is the workflow `name`, with its tools. Or call `solve` in your own Loop."""

    name: str
    tools: Sequence[Named] = ()
    """All that the model may call, other agents too. A name or a contract stands for a tool that the worker has."""
    instructions: str = ""
    _: KW_ONLY
    instructions_for: Callable[[Mapping[str, str]], str] | None = None
    """From the task's `user_context` to text that follows `instructions`. It is workflow code, so it does no I/O."""
    description: str = ""
    """What another agent's model is told of this one. With it, the agent is also a tool of its worker."""
    model: str | None = None
    """`openai:NAME`, `anthropic:NAME` or a profile. None is the task's."""
    answer: type[AnswerT] | Mapping[str, Any] | None = None
    """A type that pydantic can check, or a JSON Schema. Without one the answer is text."""
    verifier: Named | None = None
    """A `read` tool. Its arguments are the answer's fields, or else `answer`. A `ToolError` goes back to the model."""
    mcp: Sequence[str] = ()
    """Servers in the worker's settings, each as `server` for all of its tools or as `server:tool`."""
    budget: Budget = field(default_factory=Budget)
    pinned: Mapping[str, Mapping[str, JsonValue]] = field(default_factory=dict)
    """By tool, arguments that must have exactly these values."""
    strict: bool = False
    """An invalid call or a truncated reply ends the agent, where it would otherwise get feedback."""
    max_concurrency: int = 8
    """How many concurrency-safe calls run at once."""
    max_result_bytes: int = 32_000
    """How much of one result the model sees."""
    generation: Generation = field(default_factory=lambda: Generation(temperature=0, max_tokens=8192))

    def __post_init__(self) -> None:
        if isinstance(self.tools, str) or isinstance(self.mcp, str):
            raise TypeError(f"Agent {self.name}: tools and mcp are lists, even of one name.")
        if callable(self.instructions):
            raise TypeError(f"Agent {self.name}: instructions is text. Give a function as instructions_for.")
        own = [tool for tool in self.tools if not isinstance(tool, Agent)]
        for tool in (*own, *filter(None, [self.verifier])):
            if not isinstance(tool, Tool | ToolContract | str):
                raise TypeError(f"Agent {self.name}: {tool!r} is not a tool. Decorate it with @tool.")
        if self.max_concurrency < 1 or self.max_result_bytes < 200:
            raise ValueError(
                f"Agent {self.name}: max_concurrency is at least 1, and max_result_bytes at least 200."
            )

    def __getstate__(self) -> dict[str, Any]:
        # The generated workflow class cannot be found by name in another process, which makes its own.
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def run(self) -> Callable[[Any, Task[str]], Awaitable[AgentResult[AnswerT]]]:
        """The workflow's run method, for `Ditto.run`. Its input is the goal."""
        return cast(Any, self._workflow.run)  # type: ignore[no-any-return]

    @property
    def run_with_attachments(self) -> Callable[[Any, Task[Goal]], Awaitable[AgentResult[AnswerT]]]:
        """The same method, typed for an input that is a list of the goal and its attachments."""
        return cast(Any, self._workflow.run)  # type: ignore[no-any-return]

    def components(self) -> list[object]:
        return [
            self._workflow,
            self._session_workflow,
            graphs,
            _session_stages,
            report,
            *self._own_tools,
            *(part for agent in self._sub_agents() for part in (*agent._as_tool, *agent._own_tools)),
        ]

    @property
    def _own_tools(self) -> list[Tool]:
        return [tool for tool in (*self.tools, self.verifier) if isinstance(tool, Tool)]

    def _sub_agents(self) -> "list[Agent[Any]]":
        """List those at every depth, and this one if it has a description. Their tools may form a cycle."""
        found: dict[int, Agent[Any]] = {id(self): self} if self.description else {}
        waiting: list[object] = list(self.tools)
        while waiting:
            if isinstance(tool := waiting.pop(0), Agent) and id(tool) not in found:
                found[id(tool)] = tool
                waiting += tool.tools
        return list(found.values())

    @cached_property
    def _as_tool(self) -> tuple[Delegate, Any]:
        """The tool that stands for this agent, and the workflow that a call to it leads to."""
        _ = self._schema

        async def plan(task: Task[Assignment]) -> AgentResult[Any]:
            return await as_sub_agent(self._alone(task, task.input.goal, task.input.allowance))

        return Delegate(self.name, self.description), define_loop(workflow_name(self.name), plan)

    async def solve(
        self,
        loop: Loop,
        goal: str | Artifact,
        *,
        attachments: Sequence[Artifact] = (),
        continue_as_new: Continue | None = None,
        state: JsonValue = None,
    ) -> AgentResult[AnswerT]:
        """Work on `goal` as part of a plan, with up to `budget.graphs` Graphs. Give each call its own `loop.scoped`.

        When history grows long, `continue_as_new` is given a state, which the next run must pass back as `state`.
        """
        parts = (goal, *attachments) if attachments else goal
        return await self._solve(self._declaration, loop, parts, continue_as_new, state)

    async def _solve(
        self,
        declared: Declaration,
        loop: Loop,
        goal: Goal | Artifact,
        continue_as_new: Continue | None,
        state: JsonValue,
    ) -> AgentResult[AnswerT]:
        CallLog.current()  # A display may ask before the first turn.
        if state is not None:
            return self._result(
                await AgentRun(declared, loop, State.model_validate(state)).run(continue_as_new)
            )
        content = checked_goal(goal)
        discovered = None
        if self.mcp:
            discovered = await loop.run(graphs.discover, tuple(self.mcp), key="agent-discover")
        opening = self._opening(loop, content, discovered).model_copy(update={"rules": declared.rules})
        opened = await loop.run(graphs.begin, opening, key="agent-open")
        if opened.closed and opened.closed.had_effect:
            loop._mark_used("agent-open")
        first = State(
            catalog=opened.catalog,
            context=opened.context,
            tally=Tally(started_at=opened.started_at, usage=Usage(cost=0)),
            rules=opened.rules,
        )
        return self._result(opened.closed or await AgentRun(declared, loop, first).run(continue_as_new))

    @staticmethod
    def _bundled(options: AgentOptions) -> "Agent[Any]":
        return Agent(
            "ditto.agent",
            options.tools,
            options.instructions,
            answer=options.answer_schema,
            verifier=options.verifier,
            mcp=options.mcp,
            budget=options.budget,
        )

    def _opening(
        self, loop: Loop, goal: Part | tuple[Part, ...], discovered: Stored[Catalog] | None
    ) -> Opening:
        return Opening(
            goal=goal,
            instructions=self._instructions(loop._run.task.user_context),
            tools=tuple(map(_name, self.tools)),
            discovered=discovered,
            base=Catalog.model_validate({"pinned": self.pinned, "answer_schema": self._schema}),
            verifier=self._verifier,
            rules=self._rules,
            now=workflow.now(),
        )

    def _instructions(self, user_context: Mapping[str, str]) -> str:
        try:
            own = self.instructions_for(dict(user_context)) if self.instructions_for else ""
            return "\n\n".join(filter(None, [self.instructions, own]))
        except Exception as error:  # As when a task lacks a key. It must fail, and not wait for a deploy.
            raise as_fault(error, f"instructions_for of {self.name}") from error

    async def _alone(
        self, task: Task[Any], goal: Goal | Artifact, allowance: Allowance | None = None
    ) -> AgentResult[AnswerT]:
        carried = State.model_validate(task.resume.state).rules if task.resume else None
        loop = Loop(task, max_graphs=(carried or self).budget.graphs, checkpoints=CHECKPOINTS)
        declared = self._declaration._replace(is_alone=True)
        if allowance is not None:
            rules = declared.rules.model_copy(update={"budget": allowance.bound(self.budget)})
            declared = declared._replace(rules=rules, allowance=allowance)
        return await self._solve(declared, loop, goal, loop.continue_as_new, loop.state)

    def _result(self, closed: Closed) -> AgentResult[AnswerT]:
        ending = closed.ending
        answer: Any = ending.answer
        if answer is not None and self._schema is not None:
            answer = self._adapter.validate_json(answer)
        return AgentResult(
            **dict(ending.tally),
            status="completed" if ending.stop_reason == "completed" else "partial",
            stop_reason=ending.stop_reason,
            detail=ending.detail,
            answer=answer,
            verification=ending.verification,
            turns=closed.turns,
            unknown=closed.unknown,
        )

    def _answer_error(self, text: str) -> str | None:
        """Run the answer type's own validators, which its schema does not express."""
        try:
            if self._schema is not None:
                self._adapter.validate_json(text)
        except ValidationError as error:
            return DittoError.of(error).message
        return None

    @property
    def _declaration(self) -> Declaration:
        is_structured = self._schema is not None
        return Declaration(self._rules, self.generation, is_structured, self._answer_error, self.model)

    @property
    def _rules(self) -> Rules:
        return Rules(
            budget=self.budget,
            strict=self.strict,
            max_concurrency=self.max_concurrency,
            max_result_bytes=self.max_result_bytes,
            verifier=self._verifier,
        )

    @property
    def _verifier(self) -> str | None:
        return None if self.verifier is None else _name(self.verifier)

    @property
    def _kind(self) -> Any:
        return Any if isinstance(self.answer, Mapping) else self.answer or str

    @cached_property
    def _adapter(self) -> TypeAdapter[AnswerT]:
        return TypeAdapter(self._kind)

    @cached_property
    def _schema(self) -> dict[str, Any] | None:
        if isinstance(self.answer, Mapping):
            return dict(self.answer)
        return None if self._kind is str else self._adapter.json_schema()

    @cached_property
    def _workflow(self) -> Any:
        _ = self._schema  # A faulty type fails now, not in the first task.

        async def plan(task: Task[Goal]) -> Any:
            return await self._alone(task, task.input)

        generic: Any = AgentResult
        plan.__annotations__["return"] = generic[self._kind]
        return define_loop(self.name, plan)

    @property
    def _session_type(self) -> str:
        return f"{self.name}.session"

    @cached_property
    def _session_workflow(self) -> Any:
        session = define_session(self._session_type, lambda _: self)
        session._ditto_implied = True
        return session


def _name(tool: Named) -> str:
    if isinstance(tool, Agent):
        return tool_name(tool.name)
    return tool if isinstance(tool, str) else tool.name
