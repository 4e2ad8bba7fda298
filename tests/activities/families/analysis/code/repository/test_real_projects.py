"""What real projects have: skipped tests, dependencies, ignored files and a history."""

import tarfile

import pytest

from ditto_activities._families.analysis.code.repository._changes import changes_since
from ditto_activities._families.analysis.code.repository._missing import (
    ignored_modules,
    missing_dependencies,
    missing_modules,
)
from ditto_activities._families.analysis.code.repository._protection import Protection
from ditto_activities._families.analysis.code.repository._skips import declared_skips
from ditto_activities._families.analysis.code.repository._snapshot import snapshot_folder
from ditto_activities._families.analysis.code.repository._test_run import TestCase
from ditto_runtime import DittoError
from tests.activities.families.analysis.code.repository.projects import git, write

PYTHON = """
import sys, unittest, pytest, m
from m import READY
windows = pytest.mark.skipif(sys.platform != "win32", reason="")
ready = READY and True
@pytest.mark.skip
def test_yes_mark(): m.f()
@windows
@pytest.mark.parametrize("n", m.CASES)
def test_yes_alias(n): pass
def test_yes_optional():
    pytest.importorskip("numpy")
    m.f()
@unittest.skip("later")
class Later:
    def test_yes_class(self): pass
def test_no_plain(): m.f()
@pytest.mark.skipif(not ready, reason="")
def test_no_steered(): pass
def test_no_asks():
    if not hasattr(m, "f"): pytest.skip()
def test_no_own(): pytest.importorskip("m.extra")
"""
NODE = """
test.skip("yes one", () => {});
test('yes two', { skip: "later" }, () => {});
test("no steered", { skip: !m.ready }, () => {});
test("no plain", () => {});
"""


def test_only_a_skip_that_the_change_cannot_steer_counts_as_declared(tmp_path):
    write(tmp_path, {"m.py": "", "tests/test_m.py": PYTHON, "a.test.js": NODE})
    python = "yes_mark yes_alias[1.5] yes_optional no_plain no_steered no_asks no_own"
    names = [f"tests.test_m.test_{name}" for name in python.split()]
    names += ["tests.test_m.Later.test_yes_class", "yes one", "suite > yes two", "no steered", "no plain"]
    cases = [TestCase(name=name, status="skipped") for name in names]
    tests = Protection(tmp_path).hashes
    assert declared_skips(tmp_path, tests, cases, b"+x = 1\n") == {name for name in names if "yes" in name}
    assert declared_skips(tmp_path, tests, cases, b"+import pytest\n") == set()


@pytest.mark.parametrize(
    "files",
    [
        {"requirements-dev.txt": "# mine\nPyJWT>=6\npython-slugify\n"},
        {"requirements.txt": "PyJWT==2.8\r\npython-slugify==8\r\n".encode("utf-16")},  # As PowerShell saves it.
        {"pyproject.toml": '[project]\nname="mine"\ndependencies=["PyJWT>=6"]\n'
         '[project.optional-dependencies]\ntest=["mine[x]", "python-slugify"]\n'},
        {"pyproject.toml": '[tool.poetry.dependencies]\npyjwt="*"\npython-slugify={version="2"}\n'},
        {"setup.py": "setup(name='mine', install_requires=['PyJWT', 'python-slugify>2'], py_modules=['mine'])"},
        {"setup.cfg": "[options]\ninstall_requires =\n  PyJWT\n  python-slugify\npy_modules =\n  mine\n"},
        {"setup.cfg": "[options]\ninstall_requires = PyJWT\n", "tox.ini": "[testenv]\ndeps =\n  python-slugify\n"},
        {"package.json": '{"name": "mine", "devDependencies": {"jwt": "2", "slugify": "1"}}', "pyproject.toml": "["},
    ],
)  # fmt: skip
def test_a_dependency_is_told_from_a_module_to_write(tmp_path, files):
    missing = missing_modules("No module named 'mine'\nNo module named 'jwt'\nCannot find package 'slugify'")
    assert missing_dependencies(missing, write(tmp_path, files)) == ["jwt", "slugify"]


def test_a_skip_elsewhere_is_known_by_its_reason(tmp_path):
    conftest = """
import m, pytest
def pytest_collection_modifyitems(items):
    for item in items: item.add_marker(pytest.mark.skip(reason="needs --slow"))
def server():
    if not m.READY: pytest.skip("not ready")
"""
    write(tmp_path, {"m.py": "", "conftest.py": conftest})
    reasons = ["needs --slow", "not ready", "made up"]
    cases = [TestCase(name=reason, status="skipped", message=reason) for reason in reasons]
    assert declared_skips(tmp_path, ["conftest.py"], cases, b"") == {"needs --slow"}


def test_a_well_known_package_needs_no_declaration(tmp_path):
    assert missing_dependencies(["solution", "numpy", "numpy/typo"], tmp_path) == ["numpy"]


def test_a_file_to_write_may_have_a_packages_name(tmp_path):
    missing = missing_modules(
        "Cannot find module './redis'\nCannot find module '/work/express.js'\nCannot find module 'lodash/fp'\n"
        "No module named 'yaml'\nNo module named 'six'"
    )
    assert missing_dependencies(missing, tmp_path, "Write yaml.py for pkg/six.py.") == ["six", "lodash"]


@pytest.mark.parametrize("line", ["import os, pkg", "pkg = import_module('pkg')", "from top import a, pkg"])
def test_a_package_that_its_tests_import_may_be_written(tmp_path, line):
    assert Protection(write(tmp_path, {"pkg/test_b.py": line})).reason("pkg/__init__.py") is None


def test_a_missing_module_is_matched_to_an_ignored_file():
    missing = missing_modules(
        "cannot import name '_version' from partially initialized module 'pkg'\n"
        "Cannot find module '../dist/a.js'\nNo module named 'm'"
    )
    paths = ["src/pkg/_version.py", "dist/", "m.log", "other/_version.py"]
    assert ignored_modules(missing, [f"{path} (ignored by git)" for path in paths]) == paths[:2]


def test_what_counts_as_a_new_test(tmp_path):
    files = {"m.py": "", "checks/test_a.py": "import m", "pkg/test_b.py": "from pkg import b"}
    protection = Protection(write(tmp_path, files), ["tests/golden"], dependencies=["yaml"])
    allowed = ["test_new.py", "tests/data/a.json", "checks/__init__.py", "__init__.py"]
    barred = """checks/test_a.py tests/conftest.py tests/sitecustomize.py tests/a.pth tests/golden/a
        tests/pytest.ini yaml/__init__.py"""
    assert all(map(protection.is_new_test, allowed)) and all(map(protection.reason, allowed))
    assert not any(map(protection.is_new_test, barred.split())) and all(
        map(protection.reason, barred.split())
    )
    assert protection.reason("pkg/__init__.py") is None


@pytest.mark.parametrize(
    ("globs", "taken"),
    [
        ([], []),
        (["_v.py"], ["p/_v.py"]),
        (["gen/"], ["gen/a/x.py", "gen/b.py"]),
        (["./gen/a/*.py"], ["gen/a/x.py"]),
        (["*"], ["gen/a/x.py", "gen/b.py", "p/_v.py"]),
    ],
)
def test_ignored_files_are_taken_only_if_named(tmp_path, globs, taken):
    files = dict.fromkeys(["p/_v.py", "gen/a/x.py", "gen/b.py", "gen/.env"], "")
    project = write(tmp_path / "p", files | {".gitignore": "_v.py\ngen/\n"})
    snapshot_folder(project, tmp_path / "tar", None, globs)
    with tarfile.open(tmp_path / "tar") as archive:
        assert [member.name for member in archive if member.isfile()] == [".gitignore", *taken]


def test_changes_are_those_of_this_branch_that_the_snapshot_has(tmp_path):
    root, tar = tmp_path / "repo", tmp_path / "tar"

    def commit(files):
        write(root, files)
        git(root, "add", "-A")
        git(root, "-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qm", "c")

    def changes(since):
        snapshot_folder(root / "sub", tar)
        return changes_since(root / "sub", since, tar)

    git(write(root, {}), "init", "-qb", "main")
    commit({f"sub/{name}": "old\n" for name in ("a [1].py", "same.py", "gone.py", ".env")})
    git(root, "branch", "work")
    commit({"sub/same.py": "only on main\n"})
    git(root, "checkout", "-q", "work")
    for since, words in (("main", "has changed"), ("nowhere", "nowhere"), ("--output=x", "takes a git ref")):
        with pytest.raises(DittoError, match=words):
            changes(since)
    commit({"sub/a [1].py": "new\n", "sub/.env": "SECRET\n", "outside.py": "x\n"})
    write(root, {"sub/é.py": "untracked\n"})
    (root / "sub/gone.py").unlink()
    found = changes("main")
    assert (found.paths, found.deleted) == (("a [1].py", "é.py"), ("gone.py",))
    assert "-old\n+new\n" in found.diff and "+untracked" in found.diff and "SECRET" not in found.diff
