"""What a check of a delivered folder finds."""

from dataclasses import dataclass, field
from typing import Literal

from ditto_runtime import Value

Problem = Literal["altered", "missing", "extra", "unsupported"]


class Mismatch(Value):
    """`name` is a file or a source. `unsupported` is a claim that the evidence does not bear out."""

    name: str
    problem: Problem
    detail: str


class ReportVerification(Value):
    """`checked` and `unchecked` are sentences. What is unchecked is neither confirmed nor a mismatch."""

    mismatches: tuple[Mismatch, ...]
    checked: tuple[str, ...]
    unchecked: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.mismatches


@dataclass
class Findings:
    mismatches: list[Mismatch] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)

    def fault(self, name: str, problem: Problem, detail: str) -> None:
        self.mismatches.append(
            Mismatch(name=name.encode(errors="replace").decode(), problem=problem, detail=detail)
        )

    def blames(self, name: str) -> bool:
        return any(mismatch.name == name for mismatch in self.mismatches)

    def close(self) -> ReportVerification:
        return ReportVerification(
            mismatches=tuple(self.mismatches), checked=tuple(self.checked), unchecked=tuple(self.unchecked)
        )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
