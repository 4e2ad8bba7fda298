"""A unified diff as lines to show."""

import re

from ._blocks import Block, Code, Line, Paragraph, clip

LINES = 2000
_LINE_CHARACTERS = 500
_HUNK = re.compile(r"@@ -\d{1,9}(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")


def show_diff(name: str, text: str) -> list[Block]:
    """Number lines as in the new file. Hunks are counted out, since a removed `-- x` looks like a header."""
    written = text.removesuffix("\n").split("\n")
    lines, old_left, new_left, number = [], 0, 0, 0
    for whole in written[:LINES]:
        line = clip(whole.removesuffix("\r"), _LINE_CHARACTERS)
        if line.startswith("\\"):
            lines.append(Line(line, style="hunk"))
        elif old_left <= 0 and new_left <= 0:
            if hunk := _HUNK.match(line):
                old_left, number, new_left = (int(part or 1) for part in hunk.groups())
            lines.append(Line(line, style="hunk" if hunk else "file"))
        elif line.startswith("-"):
            lines.append(Line(line, style="removed"))
            old_left -= 1
        elif line.startswith("+"):
            lines.append(Line(line, str(number), "added"))
            number, new_left = number + 1, new_left - 1
        else:
            lines.append(Line(line, str(number)))
            number, new_left, old_left = number + 1, new_left - 1, old_left - 1
    blocks: list[Block] = [Code(lines, "diff")]
    if len(written) > LINES:
        blocks.append(Paragraph(f"{len(written) - LINES:,} more lines are in {name}.", "aside"))
    return blocks
