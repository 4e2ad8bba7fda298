"""The record by which a worker, a replay and `verify` know a family of workflows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .._publishing._verify import FolderCheck


@dataclass(frozen=True, kw_only=True)
class Family:
    """Each function imports its part when it is called, so that holding the record costs nothing.

    Give it, or a module that holds it, wherever components are taken.
    """

    workflow_prefix: str = ""
    """How the types of its Loops begin."""
    workflows: Callable[[], Sequence[object]] = tuple
    tools: Callable[[], Sequence[object]] = tuple
    folder_checks: Sequence[FolderCheck] = ()

    def components(self) -> list[object]:
        return [*self.workflows(), *self.tools()]
