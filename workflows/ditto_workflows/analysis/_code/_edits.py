"""What a model's edits look like."""

from typing import Self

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
