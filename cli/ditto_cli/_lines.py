"""A line of output. Text from data and models stays text: it is never markup, and cannot steer a terminal."""

import re
from collections.abc import Sequence

Part = str | tuple[str, str]
"""Text, or text with the name of a style such as `bold red`."""
Line = str | list[Part]

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def parts(line: Line, style: str = "") -> Sequence[tuple[str, str]]:
    """Give each part, safe to print, with its own style or else `style`."""
    given = [line] if isinstance(line, str) else line
    styled = [(part, style) if isinstance(part, str) else part for part in given]
    return [(_UNSAFE.sub("\ufffd", text.replace("\r\n", "\n")), own) for text, own in styled]


def unstyled(line: Line) -> str:
    return "".join(text for text, _ in parts(line))
