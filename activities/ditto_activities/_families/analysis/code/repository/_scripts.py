"""What a test command names in the project. This reads ordinary commands; it is not a shell."""

import json
import os
import re
import shlex
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from ._text import content_of

_RUNNER = re.compile(
    r"(ba|da|z)?sh|source|\.|python[\d.]*|pytest|node|tsx|_?mocha|vitest|ruby|perl|php|bats|tape?|coverage"
)
_TAKES_TESTS = {"pytest", "unittest", "--test", "mocha", "_mocha", "vitest"}
# By configuration file: the settings that name set-up files and tests. A value is a list, or the rest of its line.
_SETTINGS = {".mocharc*": "require|file|spec", "vite*.config.*": "setupFiles|globalSetup"}
_VALUE = r"""\b(?:%s)["']?\s*:(\s*\[[^]]*|(?:\s*- .*)+|\s*[^,\n]*)"""
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn"}


def package_scripts(folder: Path) -> dict[str, str]:
    try:
        scripts = json.loads((folder / "package.json").read_bytes())["scripts"]
        return {name: script for name, script in scripts.items() if isinstance(script, str)}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return {}  # npm reports a malformed file better, when the tests run.


def trace_command(command: str, folder: Path) -> tuple[list[str], set[str]]:
    """Return the words of the command and of the npm and shell scripts behind it, and the files they run."""
    scripts = package_scripts(folder)
    words: list[str] = []
    files = _configured_files(folder)
    pending = [command]
    while pending:
        here = ""
        for step in _steps(pending.pop()):
            words += step
            if step[0] == "cd" and len(step) > 1 and (folder / here).joinpath(step[1][:200]).is_dir():
                here = os.path.join(here, step[1])
            if _PACKAGE_MANAGERS.intersection(step) or "--run" in step:
                names = [when + word for word in step for when in ("pre", "", "post")]
                pending += [scripts.pop(name) for name in names if name in scripts]
            if step[0] in ("sh", "bash") and step[1:2] == ["-c"]:
                pending += step[2:3]
            for path in sorted(_files_run(step, folder, here) - files):
                files.add(path)
                with (folder / path).open(errors="replace", encoding="utf-8") as stream:
                    text = stream.read(100_000)
                if path.endswith(".sh") or re.match(r"#!.*sh\b", text):
                    pending.append(text)
    return words, files


def _configured_files(folder: Path) -> set[str]:
    """Find the files that mocha's and vitest's configuration names. It is read as text, and never run."""
    texts = [
        (content_of(file)[:100_000], keys)
        for pattern, keys in _SETTINGS.items()
        for file in folder.glob(pattern)
    ]
    with suppress(OSError, ValueError, LookupError, TypeError):
        own = json.loads((folder / "package.json").read_bytes())["mocha"]
        texts.append((json.dumps(own), _SETTINGS[".mocharc*"]))
    values = " ".join(value for text, keys in texts for value in re.findall(_VALUE % keys, text))
    found: set[Path] = set()
    for name in set(re.findall(r"\.?[\w*][\w./*-]{0,200}+(?![{@(+?!\[])", values)):
        if ".." not in name:
            with suppress(ValueError):  # Not a glob that Python knows.
                found.update(folder.glob(name), folder.glob(f"{name}.*[jt]s"))
    return {file.relative_to(folder).as_posix() for file in found if file.is_file()}


def _steps(text: str) -> list[list[str]]:
    steps = []
    for line in text.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:  # A quotation that goes on in the next line.
            words = line.split()
        steps += [list(step) for is_word, step in groupby(words, lambda w: bool(w.strip(";&|()"))) if is_word]
    return steps


def _files_run(step: list[str], folder: Path, here: str) -> set[str]:
    """Find the program and what configures it. A script's own arguments may be the code under test."""
    while step and (re.match(r"\w+=", step[0]) or step[0] in ("env", "exec")):
        step = step[1:]
    found, running = set(), False
    takes_tests = any(os.path.basename(word) in _TAKES_TESTS for word in step)
    for previous, word in zip(["", *step], step, strict=False):
        if previous[:1] in ("<", ">") or previous == "--cov" or word.startswith("--cov="):
            continue
        names = [word.rpartition("=")[2].partition("::")[0]] if running or not previous else []
        if running and previous in ("-m", "-p"):
            names = [word.replace(".", "/") + end for end in (".py", "/__main__.py")]
        for name in names:
            path = os.path.normpath(os.path.join(here, name))
            if not path.startswith(("/", "../")) and os.path.isfile(folder / path):
                found.add(path)
                if not takes_tests and not previous.startswith("--") and not word.startswith("-"):
                    return found
        running = running or bool(_RUNNER.fullmatch(os.path.basename(word)))
    return found
