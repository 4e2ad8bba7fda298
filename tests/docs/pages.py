"""Reads the Python blocks of the manual, and runs them."""

import ast
import inspect
import re

from tests.support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def block(page, marker):
    """Give the one block of a page in docs/ that holds `marker`."""
    [found] = [code for code in blocks(ROOT / "docs" / f"{page}.md") if marker in code]
    return found


async def execute(code, *modules, **names):
    """Run code, which may await, among the names of `modules` and `names`. Give the names afterwards."""
    scope = {name: getattr(module, name) for module in modules for name in dir(module)} | names
    pending = eval(compile(code, "<docs>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), scope)
    if inspect.iscoroutine(pending):
        await pending
    return scope
