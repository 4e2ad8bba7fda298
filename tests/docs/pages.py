"""Reads the code blocks of the manual, and runs those in Python."""

import ast
import inspect
import re

from tests.support import ROOT

PAGES = [
    *(ROOT / name for name in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md")),
    *sorted((ROOT / "docs").glob("*.md")),
]


_SHELLS = ("", "bash", "console", "shell", "zsh")


def find(name):
    [page] = [page for page in PAGES if page.stem == name]
    return page


def fences(page):
    """Give each block's language and text, in order. Any shell's block, and one with no language, is `sh`."""
    found = re.findall(r"(?ms)^( *)(```+|~~~+) *(\w*)[^\n]*\n(.*?)^\1\2$", page.read_text())
    return [
        ("sh" if language in _SHELLS else language, re.sub(f"(?m)^{indent}", "", code))
        for indent, _, language, code in found
    ]


def blocks(page, language="python"):
    return [code for found, code in fences(page) if found == language]


def block(page, marker, language="python"):
    """Give the one block of a page that holds `marker`."""
    [found] = [code for code in blocks(find(page), language) if marker in code]
    return found


def shell_steps(page):
    """Give each shell block of a page, with the output that a `text` block right after it shows, or ""."""
    found = fences(page)
    return {
        code: text if following == "text" and _has_one_paragraph_between(page, code, text) else ""
        for (language, code), (following, text) in zip(found, [*found[1:], ("", "")], strict=False)
        if language == "sh"
    }


def _has_one_paragraph_between(page, code, text):
    return page.read_text().partition(code)[2].partition(text)[0].count("\n\n") <= 2


async def execute(code, *modules, **names):
    """Run code, which may await, among the names of `modules` and `names`. Give the names afterwards."""
    scope = {name: getattr(module, name) for module in modules for name in dir(module)} | names
    pending = eval(compile(code, "<docs>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), scope)
    if inspect.iscoroutine(pending):
        await pending
    return scope
