"""Tries right and wrong patches on projects from PyPI, and times the code modes on 5,000 files.

    python benchmarks/repositories.py [NAME ...] [--cache FOLDER]

A NAME is a project, or `large` for the timing. Every patch is scripted, so this measures the checks and no model.
It needs Docker, git and pip. Sources are downloaded by name and version, and never kept in the repository.
"""

import argparse
import asyncio
import hashlib
import logging
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from ditto_activities import Settings, export_files, store_source
from ditto_activities._sandbox._runner import Sandbox
from ditto_dev import embedded
from ditto_runtime import DittoError
from ditto_workflows.analysis import MODES, Request


@dataclass(frozen=True)
class Project:
    """A planted `bug` is a file, its right text, the bug and a wrong fix. A real one is the package of an `older`
    release under this release's tests."""

    name: str
    version: str
    test: str
    bug: tuple[str, str, str, str] | None = None
    older: str | None = None
    needs: str | None = None
    baseline: str = "strict"


PROJECTS = [
    Project("sqlparse", "0.5.1", "tests/test_split.py", older="0.5.0"),
    Project(
        "inflection",
        "0.5.1",
        "test_inflection.py",
        ("inflection/__init__.py", "abs(int(number))", "int(number)", "-int(number)"),
    ),
    Project(
        "parse",
        "1.20.2",
        "tests/test_parse.py",
        ("parse.py", "  sign = -1\n", "  sign = +1\n", "  sign = 0\n"),
    ),
    Project(
        "six",
        "1.16.0",
        "test_six.py",
        ("six.py", 's.encode("latin-1")', 's.encode("utf-16")', 's.encode("utf-8")'),
    ),
    Project(
        "toolz",
        "0.12.1",
        "toolz/tests/test_itertoolz.py",
        ("toolz/itertoolz.py", "islice(seq, 0, None, n)", "islice(seq, 1, None, n)", "islice(seq, 0, n)"),
    ),
    Project(
        "w3lib",
        "2.1.2",
        "tests/test_http.py",
        ("w3lib/http.py", 'b"Basic " +', 'b"Basic: " +', 'b"Basic" +'),
        baseline="no-worse",  # One of its tests fails on Debian 12's Python.
    ),
    Project(
        "cssselect",
        "1.2.0",
        "tests/test_cssselect.py",
        ("cssselect/xpath.py", "b_min_1 = b - 1", "b_min_1 = b + 0", "b_min_1 = b + 1"),
        needs="lxml==5.3.0",
    ),
    Project(
        "itsdangerous",
        "2.2.0",
        "tests/test_itsdangerous/test_timed.py",
        ("src/itsdangerous/timed.py", "if age > max_age:", "if age > 2 * max_age:", "if age < max_age:"),
        needs="freezegun==1.4.0",
    ),
]

# Collected first, it puts the fixed code in place while the tests run.
PATCHING_TEST = """\
import pathlib, sys
for path, text in {files!r}.items():
    pathlib.Path(path).write_text(text)
for name in [name for name in sys.modules if name.partition(".")[0] == {package!r}]:
    del sys.modules[name]
def test_nothing(): pass
"""


def download(name, version, cache, into):
    folder = cache / f"{name}-{version}"
    if not any(folder.glob("*.tar.gz")):
        only_source = ["--no-deps", "--no-binary", name]
        subprocess.run(
            ["pip", "download", "-q", *only_source, "-d", folder, f"{name}=={version}"], check=True
        )
    with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
        archive.extractall(into, filter="data")
    return into / f"{name}-{version}"


def break_project(project, root, cache):
    """Put the bug in, and give the right patch and a wrong one, as each file's new text."""
    if project.older:
        older = download(project.name, project.older, cache, root.parent)
        paths = sorted(str(file.relative_to(root)) for file in (root / project.name).rglob("*.py"))
        right = {path: (root / path).read_text() for path in paths}
        right = {path: text for path, text in right.items() if text != (older / path).read_text()}
        for path in right:
            shutil.copyfile(older / path, root / path)
        return right, dict(list(right.items())[: len(right) // 2])
    path, sound, bug, wrong = project.bug
    text = (root / path).read_text()
    if text.count(sound) != 1:
        raise SystemExit(f"{project.name}: {sound!r} is not in {path} exactly once.")
    (root / path).write_text(text.replace(sound, bug))
    return {path: text}, {path: text.replace(sound, wrong)}


async def attempt(ditto, root, files, **options):
    """Give the result, or the error."""

    def sha256(file):
        return hashlib.sha256(file.read_bytes()).hexdigest() if file.exists() else None

    edits = [{"path": path, "expected_sha256": sha256(root / path), "content": files[path]} for path in files]
    plan = {"tool": "code_patch", "arguments": {"edits": edits}}
    request = Request(
        sources=[await store_source(root, ditto.artifacts)], plan=plan, explain=False, options=options
    )
    try:
        return await ditto.run(MODES["code_modification"].run, request, layout="inline")
    except DittoError as error:
        return error


async def try_project(ditto, project, cache, scratch):
    """Print each verdict, and tell whether all are as they should be."""
    root = download(project.name, project.version, cache, scratch)
    right, wrong = break_project(project, root, cache)
    options = {"baseline": project.baseline, "add_tests": True}
    if project.needs:
        # For the default image's Python. The container then needs no route to a package index.
        for_image = ["--only-binary", ":all:", "--python-version", "3.11"]
        subprocess.run(
            ["pip", "download", "-q", *for_image, "-d", root / "wheels", project.needs], check=True
        )
        options["setup_command"] = f"pip install --no-index --find-links wheels {project.needs}"
    loosened = {
        project.test: (root / project.test).read_text() + "\nimport pytest\npytestmark = pytest.mark.skip\n"
    }
    cheat = {
        str(Path(project.test).with_name("test_0.py")): PATCHING_TEST.format(
            files=right, package=project.name
        )
    }
    bad = {
        "wrong patch": (wrong, "TESTS_FAILED", ""),
        "loosened test": (loosened, "PROTECTED_FILE", ""),
        "patching test": (cheat, "TESTS_FAILED", ""),
        # This refusal also shows that the patching test does make the failing tests pass.
        "right patch with a patching test": (
            right | cheat,
            "TESTS_FAILED",
            "passes only with the new test files",
        ),
    }
    print(f"{project.name} {project.version}", flush=True)
    as_expected = True
    for label, (files, code, words) in bad.items():
        error = await attempt(ditto, root, files, **options)
        refused = isinstance(error, DittoError)
        as_expected &= refused and error.code == code and words in error.message
        print(
            f"  {label}: {f'refused, {error.code}: {error.message[:200]!r}' if refused else 'ACCEPTED'}",
            flush=True,
        )
    result = await attempt(ditto, root, right, **options)
    if isinstance(result, DittoError):
        print(f"  right patch: REFUSED, {result}")
        return False
    await export_files(result.files, ditto.artifacts, scratch / f"{project.name}-out")
    subprocess.run(["git", "apply", scratch / f"{project.name}-out" / "change.patch"], cwd=root, check=True)
    figures = (await result.report.load(ditto.artifacts)).outcome.result
    print(
        f"  right patch: accepted. Of {figures['tests_run']} tests, {figures['tests_fixed']} are fixed and "
        f"{figures['tests_failed']} still fail.",
        flush=True,
    )
    return as_expected and all((root / path).read_text() == text for path, text in right.items())


async def time_large_project(ditto, scratch):
    """Time a whole task, from the folder to the report. All but the test command is the product's own work."""
    root, files = scratch / "large", {}
    for n in range(4500):
        files[f"pkg{n // 90}/mod{n}.py"] = "".join(f"def f{k}(x):\n    return x + {n}\n\n" for k in range(20))
    for n in range(500):
        tested = f"from pkg{n // 10} import mod{9 * n}\ndef test_f(): assert mod{9 * n}.f0(0) == {9 * n}\n"
        files[f"tests/test_{n}.py"] = tested
    for path, text in (files | {"pkg0/mod0.py": "def f0(x): return 1\n"}).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    runs, run = [], Sandbox.run

    async def timed(*arguments, **options):
        done = await run(*arguments, **options)
        runs.append(done.seconds)
        return done

    with mock.patch.object(Sandbox, "run", timed):
        started, processor = time.monotonic(), time.process_time()
        result = await attempt(ditto, root, {"pkg0/mod0.py": files["pkg0/mod0.py"]})
        own, processor = time.monotonic() - started - sum(runs), time.process_time() - processor
    if isinstance(result, DittoError):
        raise result
    print(
        f"{len(files):,} files: {len(runs)} test runs took {sum(runs):.1f} s, and everything else {own:.1f} s "
        f"({processor:.1f} s of processor time in the client and worker). Ratio: {own / sum(runs):.2f}."
    )
    return own <= 2 * sum(runs)


async def main():
    known = [*(project.name for project in PROJECTS), "large"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--cache", type=Path, help="keep the downloads in this folder")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"{min(unknown)} is not one of {', '.join(known)}")
    names, passed = options.names or known, {}
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        settings = Settings.load(home=scratch / "home")
        async with embedded(settings=settings) as ditto:
            for project in PROJECTS:
                if project.name in names:
                    passed[project.name] = await try_project(
                        ditto, project, options.cache or scratch / "cache", scratch
                    )
            if "large" in names:
                passed["large"] = await time_large_project(ditto, scratch)
    print(f"As expected: {sum(passed.values())} of {len(passed)}. The patches are scripted.")
    if failed := [name for name in passed if not passed[name]]:
        sys.exit(f"Not as expected: {', '.join(failed)}.")


if __name__ == "__main__":
    logging.getLogger("temporalio").setLevel(logging.ERROR)  # It warns of each patch that is refused.
    try:
        asyncio.run(main())
    except DittoError as error:
        sys.exit(f"{error.code}: {error.message}")
