"""An application as a workflow."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from temporalio import workflow

from ditto_runtime import Graph, Task, define_loop

from .. import _stages
from . import _graphs
from ._command_queue import CommandQueue
from ._definition import ApplicationDefinition, NeedsT, SetupT
from ._loop import ConversationRun
from ._state import State


@dataclass(frozen=True, kw_only=True)
class Application(ApplicationDefinition[NeedsT, SetupT]):
    """Give it to a worker, with its Graphs and tools, and it is the workflow `ditto.chat.<name>`.

    Its functions are workflow code: deterministic, and without I/O.
    """

    @property
    def run(self) -> Any:
        """The workflow's run method. It takes a `Task` of the setup."""
        return self._workflow.run

    def components(self) -> list[object]:
        return [self._workflow, _stages, _graphs, *([self.work] if isinstance(self.work, Graph) else [])]

    @cached_property
    def _task(self) -> Any:
        generic: Any = Task
        return generic[self.setup]

    @cached_property
    def _workflow(self) -> Any:
        _ = self._form, self._request  # A faulty model fails now, not in the first conversation.

        async def plan(task: Task[Any]) -> State:
            return await ConversationRun(self, task, workflow.instance()).run()

        plan.__annotations__["task"] = self._task
        # The update that starts a workflow is handled before its run method begins, and only the constructor is sooner.
        return define_loop(f"ditto.chat.{self.name}", plan, base=CommandQueue)
