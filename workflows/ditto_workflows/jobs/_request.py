"""What a job recovery is asked to do, and who may ask."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ditto_runtime import Artifact, Value

_ORIGIN = re.compile(r"(https?)://([a-z0-9](?:[a-z0-9._-]*[a-z0-9])?|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?/?")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def _bare_origin(text: str) -> str:
    """Give an origin one spelling, so that a policy can compare it as text."""
    match = _ORIGIN.fullmatch(text.strip().lower()) if text.isascii() else None
    if match is None:
        raise ValueError("must be a bare origin, such as https://jobs.example.com, with no path or user name")
    scheme, host, port = match[1], match[2], int(match[3] or _DEFAULT_PORTS[match[1]])
    if scheme == "http" and host != "127.0.0.1":
        raise ValueError("must use https://, unless the host is 127.0.0.1")
    if not 0 < port < 65536:
        raise ValueError("must have a port from 1 to 65535")
    return f"{scheme}://{host}" if port == _DEFAULT_PORTS[scheme] else f"{scheme}://{host}:{port}"


Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,80}$")]
Origin = Annotated[str, Field(max_length=300), AfterValidator(_bare_origin)]


class JobRequest(Value):
    """One job to examine. The caller vouches for `principal`, and a `JobPolicy` must name it and `origin`."""

    principal: Name
    job_id: Name
    origin: Origin
    goal: Annotated[str, Field(max_length=1500, pattern=r"\S")]
    mode: Literal["inspect", "recover"] = "recover"
    delivery: Literal["api", "browser"] = "api"
    max_steps: Annotated[int, Field(ge=1, le=20)] = 12
    max_actions: Annotated[int, Field(ge=0, le=20)] = 12
    max_repeated_actions: Annotated[int, Field(ge=1, le=4)] = 3
    deadline_seconds: Annotated[int, Field(ge=1, le=1800)] = 600
    """From the first start, pauses included."""
    http_timeout_seconds: Annotated[float, Field(gt=0, le=60)] = 10
    runbook: Annotated[str, Field(max_length=20_000)] | Artifact | None = None
    """Lines of `CODE: advice`, as text or stored. None is the bundled runbook."""


def offered_tools(request: JobRequest) -> tuple[str, ...]:
    retry = ("job_retry",) if request.mode == "recover" else ()
    result = "job_result" if request.delivery == "api" else "job_result_browser"
    return "job_status", "job_logs", "runbook_search", *retry, result


class JobPolicy(Value):
    """Who may recover jobs, and where a worker may send requests for them. The default permits nothing."""

    enabled: bool = True
    principals: tuple[Name, ...] = ()
    origins: tuple[Origin, ...] = ()
