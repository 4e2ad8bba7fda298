"""The files that decide whether tests pass, and that an edit therefore may not change or add."""

import configparser
import fnmatch
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

from ditto_activities._publishing._integrity import file_sha256

from ._ignore import user_glob
from ._paths import list_files
from ._scripts import trace_command
from ._text import content_of

_TEST = "it is a test, or belongs to one"
_PYTEST_FILE = "it is a test, by pytest's python_files setting"
_TEST_PACKAGE = "pytest would run it before the tests in its folder, which do not import it"

# Each pattern is tried on every name in a path, in lower case. A folder's name ends in a slash.
_CONVENTIONS = {
    _TEST: """
        test/ tests/ spec/ __tests__/ __mocks__/ __snapshots__/ testdata/ test_*.py tests.py test.py *_test.*
        *_tests.py *.test.* *.spec.* *_spec.rb test[-_]*.js test[-_]*.[cm]js test[-_]*.ts test[-_]*.[cm]ts
        *-test.js *-test.[cm]js *-test.ts *-test.[cm]ts test.js test.[cm]js test.ts test.[cm]ts *.snap *.bats
        *.test-d.*
    """,
    "it configures the tests": """
        conftest.py conftest/ pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py
        setup.cfg setup.py pyproject.toml .coveragerc package.json .npmrc .yarnrc* .pnpmfile.* .pnp.*
        node.config.json tsconfig*.json jest.config.* jest.setup.* vitest.* vite.config.* babel.config.*
        .babelrc* .mocharc* .taprc .c8rc* .nycrc* ava.config.* makefile gnumakefile .ditto-results*
        vitest-setup.* setuptests.* mocha.opts go.mod go.sum go.work go.work.sum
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
    `dependencies` are modules that the sandbox lacks, and that no new file may supply.
    """

    def __init__(
        self,
        folder: Path,
        extra_globs: Iterable[str] = (),
        command: str | None = None,
        dependencies: Iterable[str] = (),
    ) -> None:
        self._folder, self._dependencies = folder, {name.casefold() for name in dependencies}
        self._globs = {glob: user_glob("--protect", glob.casefold()) for glob in extra_globs}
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
        return next(self._reasons(path), None)

    def is_new_test(self, path: str) -> bool:
        """Tell whether a file does not exist yet, and is protected only as a test."""
        reasons = set(self._reasons(path))
        return (
            path not in self._existing and bool(reasons) and reasons <= {_TEST, _PYTEST_FILE, _TEST_PACKAGE}
        )

    def _reasons(self, path: str) -> Iterator[str]:
        """The reasons that --add-tests lifts come last."""
        lower = path.casefold()
        names = re.findall(r"[^/]+/?", lower)
        conventions = [
            reason for reason, pattern in self._conventions.items() if any(map(pattern.match, names))
        ]
        yield from (reason for reason in conventions if reason != _TEST)
        if lower in self._scripts:
            yield "the test command runs it"
        if lower.startswith("vendor/") and "go.mod" in self._existing:
            yield "it is a dependency that Go builds the tests with"
        yield from (
            f"it matches --protect {text}" for text, glob in self._globs.items() if glob.covers(lower)
        )
        if path not in self._existing:
            yield from self._reasons_if_new(path)
        if _TEST in conventions:
            yield _TEST
        if any(fnmatch.fnmatchcase(names[-1], pattern) for pattern in self._pytest_files):
            yield _PYTEST_FILE

    def _reasons_if_new(self, path: str) -> Iterator[str]:
        module = _IMPORTABLE.fullmatch(path.casefold())
        if module and not (module[1] and "src/__init__.py" in self._existing):
            name = module[2]
            if name in sys.stdlib_module_names or name in _RUNNER_MODULES or name.startswith("pytest_"):
                yield f"it would shadow the module {name!r} of Python or its test runner"
            if name in self._dependencies:
                yield (
                    f"it would stand in for the dependency {name!r}, which --setup-command can install, and the "
                    "instruction does not name this file"
                )
        package = Path(path).parent
        if Path(path).name == "__init__.py":
            tests = [self._folder / each for each in self.hashes if Path(each).is_relative_to(package)]
            sources = [file.read_bytes() for file in tests if file.suffix == ".py"]
            imported = rb"(from|import).*\b%b\b|from +\." % re.escape(package.name).encode()
            if sources and not (package.name and any(re.search(imported, source) for source in sources)):
                yield _TEST_PACKAGE

    def unused_globs(self) -> list[str]:
        """Return the globs that match no existing file. They may be mistyped, so tell the user."""
        paths = [path.casefold() for path in self.hashes]
        return [text for text, glob in self._globs.items() if not any(map(glob.covers, paths))]


def _pytest_files(folder: Path) -> list[str]:
    """Return the project's own patterns for test files. pytest itself reports a malformed configuration."""
    patterns: list[str] = []
    for name in ("pyproject.toml", "pytest.toml", "pytest.ini", ".pytest.ini", "tox.ini", "setup.cfg"):
        try:
            text = content_of(folder / name)
            if name.endswith(".toml"):
                table = tomllib.loads(text)
                section = table.get("tool", table)["pytest"]
                value = section.get("ini_options", section)["python_files"]
            else:
                parser = configparser.ConfigParser(interpolation=None, strict=False)
                parser.read_string(text)
                value = parser["tool:pytest" if name == "setup.cfg" else "pytest"]["python_files"]
            patterns += (value if isinstance(value, str) else " ".join(value)).casefold().split()
        except (ValueError, LookupError, TypeError, AttributeError, configparser.Error):
            continue
    return patterns
