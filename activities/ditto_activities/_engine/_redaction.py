"""Makes an unexpected exception fit for history, a log and a model."""

import os
import re

from ditto_runtime import DittoError

from ._settings import environment

_SECRET_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL")
_MASKS = [
    (re.compile(r"(://[^/\s:@]*):[^/\s]+@"), r"\1:***@"),
    (re.compile(r"(?i)\b(bearer |authorization['\"]?: ['\"]?basic )[^\s&'\"]+"), r"\1***"),
    (re.compile(r"(?i)\b(\w*(?:key|token|secret|password)=['\"]?)[^\s&'\"]+"), r"\1***"),
    (
        re.compile(r"(?i)((?:api[_-]?key|token|secret|password)(?:['\"]: ?['\"]|(?<=key): ))[^\s&'\"]+"),
        r"\1***",
    ),
    (re.compile(r"(?<![\w:/.])/(?:[\w.@+-]+/)+(?=[\w.@+-])"), ".../"),
]


def describe(error: BaseException) -> str:
    """Give one line of at most 512 characters, without the environment's secrets or absolute paths."""
    try:
        text = str(error)[:10_000]
    except Exception:
        text = ""
    line = " ".join(f"{type(error).__name__}: {masked(text, secrets())}".split()).removesuffix(":")
    return line.encode(errors="replace").decode().replace("\0", "")[:512]


def secrets() -> list[str]:
    """Give the values of the variables whose names suggest a secret."""
    try:
        variables = environment()
    except DittoError:
        variables = dict(os.environ)
    return [
        value
        for name, value in variables.items()
        if len(value) >= 8 and _SECRET_VARIABLE.search(name.upper())
    ]


def masked(text: str, known: list[str]) -> str:
    """Hide the `known` secrets, whatever is written like a credential, and folders."""
    for value in known:
        text = text.replace(value, "***")
    for pattern, mask in _MASKS:
        text = pattern.sub(mask, text)
    return text
