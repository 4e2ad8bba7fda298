"""What a model's edits and a run of a project's tests look like."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from ditto_runtime import Value


class Replacement(Value):
    search: str = Field(min_length=1, description="Exact text that occurs once, without line numbers.")
    replace: str


class Edit(Value):
    """One file's change: either its whole new content, or replacements made in order."""

    path: str = Field(description="Relative to the project's root.")
    expected_sha256: str | None = Field(
        pattern=r"^[0-9a-f]{64}$", description="The file's hash as it was shown, or null for a new file."
    )
    content: str | None = None
    replacements: list[Replacement] = Field(default_factory=list)

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if (self.content is not None) == bool(self.replacements):
            raise ValueError("give either content or replacements")
        if self.replacements and self.expected_sha256 is None:
            raise ValueError("replacements need the file's expected_sha256; a new file takes content")
        return self


class ChangedFile(Value):
    """`before_sha256` is null for a new file."""

    path: str
    before_sha256: str | None
    after_sha256: str


class TestCase(Value):
    """One result, under a name that is unique in its run. An expected failure counts as skipped.

    `kind` is `group` for a module or suite that failed or was skipped as a whole, and `file` for a file that
    Node reports in place of its tests.
    """

    __test__: ClassVar[bool] = False

    name: str
    status: Literal["passed", "failed", "skipped", "error"]
    message: str = ""
    kind: Literal["test", "group", "file"] = "test"


class TestRun(Value):
    """`exit_code` is null if the run was stopped. `faults` say why the results are missing or incomplete."""

    __test__: ClassVar[bool] = False

    exit_code: int | None
    cases: list[TestCase] = Field(default_factory=list)
    faults: list[str] = Field(default_factory=list)

    def counts(self) -> dict[str, int]:
        statuses = [case.status for case in self.cases]
        return {status: statuses.count(status) for status in ("passed", "failed", "skipped", "error")}
