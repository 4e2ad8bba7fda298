"""The tools of the code modes, and what they take."""

from pydantic import Field

from ditto_runtime import ToolContract, Value

from .._material import Material, Snapshots
from .._tool_io import Check, Job, Outcome
from ._edits import Edit


class CodeOptions(Value):
    """`Request.options` of the modes that run a project's tests."""

    test_command: str | None = Field(default=None, max_length=10_000)
    protect: tuple[str, ...] = ()
    image: str | None = Field(default=None, min_length=1)


class Search(Value):
    """Find the lines that hold "query". It is literal and case-sensitive unless "regex" is true."""

    query: str
    regex: bool = False
    glob: str | None = Field(default=None, description="Only these files, such as *.py or !tests/.")


class Read(Value):
    """Show the file at "path" with its SHA-256, 400 lines at most from line "start", or list a folder."""

    path: str
    start: int = 1
    end: int | None = None


class Edits(Value):
    edits: list[Edit]


class NoArguments(Value):
    pass


PROJECT = ToolContract("ditto_code_material", Snapshots, Material)
"""Material from one folder or from loose files. It runs nothing."""
PATCH_BASELINE = ToolContract("code_baseline", Snapshots, Material, sandboxed=True)
REVIEW_BASELINE = ToolContract("code_review_baseline", Snapshots, Material, sandboxed=True)

FIND = ToolContract("repository_find", Job[Search], str)
READ = ToolContract("repository_read", Job[Read], str)
PROJECT_LOOKUPS = (FIND, READ)
"""For a mode whose material is `PROJECT`: search it, and read a file."""

REPOSITORY_SEARCH = ToolContract("repository_search", Job[Search], Outcome)
REPOSITORY_TESTS = ToolContract("repository_tests", Job[NoArguments], Outcome)
CODE_PATCH = ToolContract("code_patch", Job[Edits], Outcome, sandboxed=True)
CHANGED: ToolContract[Check, None] = ToolContract("ditto_code_changed", Check, type(None))
