"""Every shell block of the manual parses, and a test runs it unless `NOT_RUN` says why not."""

import ast
import itertools
import re
import shlex
import shutil
import subprocess
from types import SimpleNamespace

import click
import pytest

from ditto_cli._main import _dittoctl
from ditto_cli._options import _JsonFile
from tests.docs.pages import PAGES, block, blocks
from tests.docs.terminal import NOT_RUN, runnable
from tests.support import ROOT, require

BLOCKS = [(page.stem, code) for page in PAGES for code in blocks(page, "sh")]


def named_in_tests(function, count):
    """Give the first `count` arguments of each call of `function` in this folder's tests, if they are literals."""
    return {
        tuple(each.value for each in node.args[:count])
        for path in (ROOT / "tests/docs").glob("test_*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func).rpartition(".")[2] == function
        and all(isinstance(each, ast.Constant) for each in node.args[:count])
    }


def not_run(found):
    entered = {block(page, marker, "sh") for page, marker in named_in_tests("enter", 2)}
    whole = {page for (page,) in named_in_tests("follow", 1) | named_in_tests("commands_of", 1)}
    return [
        (page, code)
        for page, code in found
        if page not in whole and code not in entered and runnable(code).strip()
    ]


def test_every_block_is_run():
    assert not_run(BLOCKS) == [], "Give each to `reader.enter` in a test, or give a reason in `NOT_RUN`."


@pytest.mark.parametrize("fence", ["```sh", "```", "```bash", "  ```sh", "~~~", '```sh title="A"'])
def test_a_block_that_no_test_runs_is_noticed(fence, tmp_path):
    indent, end = re.match(r"( *)(\S{3})", fence).groups()
    page = tmp_path / "cli.md"
    page.write_text(f"{fence}\n{indent}pytest\n{indent}dittoctl list\n{indent}{end}\n")
    assert not_run([("cli", code) for code in blocks(page, "sh")]) == [("cli", "pytest\ndittoctl list\n")]


def test_each_reason_for_not_running_is_needed():
    lines = [line for _, code in BLOCKS for line in code.splitlines()]
    assert [start for start in NOT_RUN if not any(re.match(start, line) for line in lines)] == []


def calls(program, code):
    """Give the arguments of each call of `program` in a block."""
    pattern = rf"^(?:\w+=\S+ |uv run )*{program} ((?:'[^']*'|\"[^\"]*\"|[^'\"|&>#\n])*)"
    return [shlex.split(each) for each in re.findall(pattern, code.replace("\\\n", ""), re.MULTILINE)]


@pytest.fixture
def mistake(monkeypatch):
    """Give what `dittoctl` finds wrong with some arguments, without running them or opening the files they name."""
    for kind in (click.Path, _JsonFile):
        monkeypatch.setattr(kind, "convert", lambda self, value, *_: value)

    def parse(arguments):
        try:
            context = _dittoctl.make_context("dittoctl", list(arguments), obj=SimpleNamespace())
            name, command, rest = _dittoctl.resolve_command(context, list(arguments))
            command.make_context(name, rest, parent=context)
        except click.exceptions.Exit:  # --version
            return None
        except click.UsageError as error:
            return error.format_message()

    return parse


def test_bash_parses_every_block():
    for page, code in BLOCKS:
        done = subprocess.run(["bash", "-n"], input=code, capture_output=True, text=True)
        assert done.returncode == 0, (page, code, done.stderr)


def test_dittoctl_parses_its_lines(mistake):
    found = [(page, each) for page, code in BLOCKS for each in calls("dittoctl", code)]
    assert len(found) == sum(len(re.findall(r"(?m)^[^#\n]*\bdittoctl ", code)) for _, code in BLOCKS) > 100
    assert [(page, each, why) for page, each in found if (why := mistake(each))] == []


@pytest.mark.parametrize("line", ["lisst", "list --wating", "status", "status a b", "agent x --layout flat"])
def test_a_wrong_line_is_noticed(mistake, line):
    [arguments] = calls("dittoctl", f"A=1 uv run dittoctl {line} | cat  # A comment")
    assert mistake(arguments)


def test_temporal_has_the_commands_and_flags_of_its_lines():
    require(shutil.which("temporal"), "the temporal CLI")

    def is_known(arguments):
        command = list(itertools.takewhile(lambda word: not word.startswith("-"), arguments))
        shown = subprocess.run(["temporal", *command, "--help"], capture_output=True, text=True).stdout
        flags = {word for word in arguments if word.startswith("-")}
        offered = set(re.findall(r"(?<!\S)--?[a-z][\w-]*", shown))
        return f"temporal {' '.join(command)} [flags]" in shown and flags <= offered

    found = [each for _, code in BLOCKS for each in calls("temporal", code)]
    assert len(found) > 10
    assert not is_known(["workflow", "start", "--workflow"]) and not is_known(["workflow", "strat"])
    assert [each for each in found if not is_known(each)] == []
