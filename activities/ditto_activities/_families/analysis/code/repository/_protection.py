"""The files that decide whether tests pass, and that an edit therefore may not change or add."""

import configparser
import fnmatch
import re
import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path

from ditto_activities._publishing._integrity import file_sha256
from ditto_runtime import DittoError

from ._ignore import Glob
from ._paths import list_files
from ._scripts import trace_command

# Each pattern is tried on every name in a path, in lower case. A folder's name ends in a slash.
_CONVENTIONS = {
    "it is a test, or belongs to one": """
        test/ tests/ spec/ __tests__/ __mocks__/ __snapshots__/ testdata/ test_*.py tests.py test.py *_test.*
        *_tests.py *.test.* *.spec.* *_spec.rb test[-_]*.js test[-_]*.[cm]js test[-_]*.ts test[-_]*.[cm]ts
        *-test.js *-test.[cm]js *-test.ts *-test.[cm]ts test.js test.[cm]js test.ts test.[cm]ts *.snap *.bats
    """,
    "it configures the tests": """
        conftest.py conftest/ pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py
        setup.cfg setup.py pyproject.toml .coveragerc package.json .npmrc .yarnrc* .pnpmfile.* .pnp.*
        node.config.json tsconfig*.json jest.config.* jest.setup.* vitest.* vite.config.* babel.config.*
        .babelrc* .mocharc* .taprc .c8rc* .nycrc* ava.config.* makefile gnumakefile .ditto-results*
    """,
    "Python or Node loads it on its own": """
        sitecustomize[./]* usercustomize[./]* *.pth *.dist-info/ *.egg-info/ *.egg-link *.pyc *.so pyvenv.cfg
        site-packages/ node_modules/
    """,
}
_RUNNER_MODULES = {
    *("pytest", "_pytest", "py", "pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup", "tomli"),
    *("colorama", "typing_extensions", "hypothesis", "coverage", "xdist", "execnet"),
}
_IMPORTABLE = re.compile(r"(src/)?(\w+)(?:/__init__)?\.py")


class Protection:
    """What is protected in `folder` as it is now: by convention, by glob, and by the test command.

    Globs use .gitignore syntax. Case never matters. `hashes` holds the protected files that exist.
    """

    def __init__(self, folder: Path, extra_globs: Iterable[str] = (), command: str | None = None) -> None:
        self._globs = {glob: _compile(glob) for glob in extra_globs}
        self._conventions = {
            reason: re.compile("|".join(map(fnmatch.translate, patterns.split())))
            for reason, patterns in _CONVENTIONS.items()
        }
        self._pytest_files = _pytest_files(folder)
        self._scripts = {path.casefold() for path in trace_command(command or "", folder)[1]}
        files = list_files(folder)
        self._existing = set(files)
        self.hashes = {path: file_sha256(folder / path) for path in files if self.reason(path)}

    def reason(self, path: str) -> str | None:
        """Return why a file, existing or new, is protected, or None."""
        lower = path.casefold()
        names = re.findall(r"[^/]+/?", lower)
        for reason, pattern in self._conventions.items():
            if any(map(pattern.match, names)):
                return reason
        if any(fnmatch.fnmatchcase(names[-1], pattern) for pattern in self._pytest_files):
            return "it is a test, by pytest's python_files setting"
        if lower in self._scripts:
            return "the test command runs it"
        for text, glob in self._globs.items():
            if glob.covers(lower):
                return f"it matches --protect {text}"
        module = _IMPORTABLE.fullmatch(lower)
        if module and path not in self._existing and not (module[1] and "src/__init__.py" in self._existing):
            name = module[2]
            if name in sys.stdlib_module_names or name in _RUNNER_MODULES or name.startswith("pytest_"):
                return f"it would shadow the module {name!r} of Python or its test runner"
        return None

    def unused_globs(self) -> list[str]:
        """Return the globs that match no existing file. They may be mistyped, so tell the user."""
        paths = [path.casefold() for path in self.hashes]
        return [text for text, glob in self._globs.items() if not any(map(glob.covers, paths))]


def _compile(glob: str) -> Glob:
    try:
        if glob.startswith("!") or ".." in glob.split("/"):
            raise ValueError("it is negated or leaves the project")
        return Glob(re.sub(r"^\./", "/", glob.casefold()))
    except ValueError as error:
        raise DittoError(
            "INVALID_INPUT",
            f"--protect {glob!r} is not usable. Give a glob from the project's root, such as 'data/*.json'.",
        ) from error


def _pytest_files(folder: Path) -> list[str]:
    """Return the project's own patterns for test files. pytest itself reports a malformed configuration."""
    patterns: list[str] = []
    for name in ("pyproject.toml", "pytest.toml", "pytest.ini", ".pytest.ini", "tox.ini", "setup.cfg"):
        try:
            text = (folder / name).read_text("utf-8-sig")
            if name.endswith(".toml"):
                table = tomllib.loads(text)
                section = table.get("tool", table)["pytest"]
                value = section.get("ini_options", section)["python_files"]
            else:
                parser = configparser.ConfigParser(interpolation=None, strict=False)
                parser.read_string(text)
                value = parser["tool:pytest" if name == "setup.cfg" else "pytest"]["python_files"]
            patterns += (value if isinstance(value, str) else " ".join(value)).casefold().split()
        except (OSError, ValueError, LookupError, TypeError, AttributeError, configparser.Error):
            continue
    return patterns
