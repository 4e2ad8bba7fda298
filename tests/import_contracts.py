"""The two kinds of import-linter contract that it does not ship. pyproject.toml uses them."""

import ast
import re
from pathlib import Path

from importlinter import Contract, ContractCheck, fields, output

FOLDERS = {
    "ditto_runtime": ".",
    "ditto_workflows": "workflows",
    "ditto_activities": "activities",
    "ditto_dev": "dev-server",
    "ditto_cli": "cli",
}


class _Listing(Contract):
    def check(self, graph, verbose):
        ours = sorted(module for module in graph.modules if module.partition(".")[0] in FOLDERS)
        problems = [problem for module in ours for problem in self.problems(graph, module)]
        return ContractCheck(kept=not problems, metadata={"problems": problems})

    def render_broken_contract(self, check):
        for problem in check.metadata["problems"]:
            output.print_error(problem)


class Seams(_Listing):
    """Of another package, a module may import what is public, and `_internal`."""

    def problems(self, graph, module):
        for imported in graph.find_modules_directly_imported_by(module):
            package = imported.partition(".")[0]
            is_private = "._" in imported.removesuffix("._internal")
            if is_private and package in FOLDERS and package != module.partition(".")[0]:
                yield f"{module} imports {imported}. Export the name from that package's `_internal`."


class LazyImports(_Listing):
    """In `allowed`, a `*` stands for one part of a name."""

    allowed = fields.ListField(subfield=fields.StringField())

    def problems(self, graph, module):
        if any(re.fullmatch(re.escape(each).replace(r"\*", r"\w+"), module) for each in self.allowed):
            return
        path = Path(FOLDERS[module.partition(".")[0]], *module.split("."))
        tree = ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes())
        for function in ast.walk(tree):
            if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
                for node in ast.walk(function):
                    if isinstance(node, ast.Import | ast.ImportFrom):
                        yield f"{module} imports inside {function.name}, at line {node.lineno}."
