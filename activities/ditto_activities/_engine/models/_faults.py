"""What a provider's error means: whether to retry, when, and what the user can do."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from ditto_runtime import DittoError

from ._endpoint import Endpoint
from ._json import dump

MAX_RETRY_AFTER = 300.0

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum context length|prompt is too long"
    r"|exceeds? (the )?(available )?context (window|size|limit|length)|input token count.{0,40}exceeds",
    re.IGNORECASE,
)
# Gemini says "exceeded your current quota" for a per-minute limit too, so those words prove nothing.
_QUOTA = re.compile(
    r"insufficient[_ ](quota|balance|credits)|billing_(hard_limit|not_active|error)|credit balance is too low"
    r"|spend[_ ]limit|API usage limits|quotaId\W+\w*PerDay|limit: 0\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Fault:
    status: int
    message: str
    """The server's own words."""
    detail: str
    """The start of the whole error, with its codes and the parameter it names. Never shown."""
    retry_after: float | None

    @property
    def overflow(self) -> bool:
        return self.status != 429 and bool(_OVERFLOW.search(self.detail))

    def error(self, endpoint: Endpoint) -> DittoError:
        said = f"{endpoint.label} answered HTTP {self.status}: {endpoint.quote(self.message).rstrip('.')}."
        if self.overflow:
            advice = "Send less, or use a model with a larger context window and set its `context_window`."
            return DittoError("CONTEXT_WINDOW_EXCEEDED", f"{said} {advice}")
        if self.status == 402 or _QUOTA.search(self.detail):
            advice = (
                "The account's quota is exhausted. Add credit or raise the limit, then run the task again."
            )
        elif self.status == 429 and "request too large" in self.message.lower():
            advice = "This one request is above the account's rate limit. Send less, or raise the limit."
        elif self.status in (200, 408, 409, 429) or self.status >= 500:
            return DittoError("PROVIDER_HTTP_ERROR", said, retryable=True, retry_after=self.retry_after)
        elif 300 <= self.status < 400:
            advice = "Redirects are refused. Set the base URL to the final address."
        else:
            advice = {
                401: f"The API key was refused. Check {endpoint.key_variable}.",
                403: f"Access was denied. Check that the key in {endpoint.key_variable} may use this model.",
                404: "Check the model's name and the base URL, which usually ends in /v1.",
            }.get(self.status, "The request was refused, so sending it again would not help.")
        return DittoError("PROVIDER_HTTP_ERROR", f"{said} {advice}")


def read_fault(status: int, headers: Mapping[str, str], body: Any) -> Fault | None:
    """Return the fault in a response, if any. `body` is its JSON value, else its text."""
    if isinstance(body, list) and body:  # Gemini wraps its errors in an array.
        body = body[0]
    error = (body.get("error") or body) if isinstance(body, dict) else body
    if status == 200:
        if error is body:
            return None
        code = error.get("code") if isinstance(error, dict) else None
        status = code if isinstance(code, int) and 400 <= code < 600 else status
    message, detail = _words(error), dump(error)[:8000]
    return Fault(status, message or "no reason given", detail, _retry_after(headers, detail))


def _words(error: Any) -> str:
    if isinstance(error, list):
        return "; ".join(map(_words, error[:3]))
    if isinstance(error, dict):
        where = f"{dump(error['loc'])}: " if "loc" in error else ""
        return where + _words(error.get("message") or error.get("detail") or error.get("msg"))
    if not isinstance(error, str):
        return ""
    if error.lstrip().startswith("<"):  # A proxy's error page.
        title = re.search(r"<title>([^<]*)", error, re.IGNORECASE)
        return title[1] if title else "an HTML page"
    return error


def _retry_after(headers: Mapping[str, str], detail: str) -> float | None:
    in_body = re.search(r'"retryDelay":"([\d.]+)s"', detail)
    text = headers.get("retry-after") or (in_body[1] if in_body else "")
    seconds = math.nan
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(text)
        seconds = mktime_tz(date) - time.time() if date else float(text)
    return min(seconds, MAX_RETRY_AFTER) if seconds > 0 else None
