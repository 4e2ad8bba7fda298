"""A mode as a workflow."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from ditto_runtime import Task, define_loop

from .. import _stages
from . import _graphs
from ._definition import ModeDefinition
from ._loop import Analysis
from ._report import Result
from ._request import Request


@dataclass(frozen=True)
class Mode(ModeDefinition):
    """Give a mode to a worker, with its tools, and it is the workflow `ditto.<name>`.

    A tool raises `ToolError` for what the model could correct, and `DittoError` for what ends the task.
    """

    def __getstate__(self) -> dict[str, Any]:
        # Another process cannot find the cached workflow class by name, and makes its own.
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def run(self) -> Any:
        """The workflow's run method, for `Ditto.run`. It takes a `Request` and returns a `Result`."""
        return self._workflow.run

    def components(self) -> list[object]:
        return [self._workflow, _stages, _graphs]

    @cached_property
    def _workflow(self) -> Any:
        _ = self._schemas  # A faulty tool fails now, not in the first task.

        async def plan(task: Task[Request]) -> Result:
            return await Analysis(self, task).run()

        return define_loop(f"ditto.{self.name}", plan)
