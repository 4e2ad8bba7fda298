"""Makes an unexpected exception fit for history and for a model."""

import os
import re

from ditto_runtime import DittoError

from ._settings import Settings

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
    try:
        variables = Settings.environment()
    except DittoError:
        variables = dict(os.environ)
    for name, value in variables.items():
        if len(value) >= 8 and _SECRET_VARIABLE.search(name.upper()):
            text = text.replace(value, "***")
    for pattern, mask in _MASKS:
        text = pattern.sub(mask, text)
    line = " ".join(f"{type(error).__name__}: {text}".split()).removesuffix(":")
    return line.encode(errors="replace").decode().replace("\0", "")[:512]
