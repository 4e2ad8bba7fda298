"""What a model says about a result.

Counts and lengths are checked with the evidence and not here, because providers' structured output modes
refuse those keywords in a schema.
"""

from typing import Annotated, Literal

from pydantic import AllowInfNan, StrictBool, StrictFloat, StrictInt, StrictStr

from ditto_runtime import Value


class Citation(Value):
    """A JSON Pointer into the result, and the exact value there."""

    pointer: str
    value: StrictStr | StrictBool | StrictInt | Annotated[StrictFloat, AllowInfNan(False)] | None


class Insight(Value):
    """One finding and the values that show it."""

    text: str
    evidence: tuple[Citation, ...]


class Issue(Value):
    """A fault in a source file. Lines count from 1, and the quote is that whole line."""

    path: str
    line: int
    quote: str
    severity: Literal["low", "medium", "high"]
    reason: str
    fix: str


class Interpretation(Value):
    """The answer, with findings that cite the result."""

    summary: str
    insights: tuple[Insight, ...]
    issues: tuple[Issue, ...] = ()
    limitations: tuple[str, ...] = ()
