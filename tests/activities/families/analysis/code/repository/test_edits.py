import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from ditto_activities._families.analysis.code.repository._edits import apply_edits, patch_of
from ditto_activities._families.analysis.code.repository._protection import Protection
from ditto_runtime import DittoError
from ditto_workflows.analysis._code._edits import Edit
from tests.activities.families.analysis.code.repository.projects import git, hashes, write


def edit(folder, path, change):
    sha256 = hashes(folder).get(path)
    if isinstance(change, str):
        return Edit(path=path, expected_sha256=sha256, content=change)
    pairs = [{"search": search, "replace": replace} for search, replace in change]
    return Edit(path=path, expected_sha256=sha256, replacements=pairs)


def apply(folder, *changes):
    return apply_edits(folder, [edit(folder, *change) for change in changes], Protection(folder))


LINES = st.lists(
    st.sampled_from(["a", "b", "", "café", "-- x", "++ y", "\\ z", "\x0c", " ", "@@"]), max_size=14
)
BODY = st.builds(lambda lines, end: "\n".join(lines) + end, LINES, st.sampled_from(["", "\n"]))
NAMES = st.sampled_from(["m.txt", "a b/c d.txt", "é/日本.txt", 'q"t', "-x", "end "])
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "latin-1", "utf-16"])


@settings(max_examples=80)
@given(NAMES, BODY, BODY, BODY, ENCODINGS, st.sampled_from(["\n", "\r\n"]), st.sampled_from([0o644, 0o755]))
@example("m.txt", "a\n", "", "", "utf-8", "\r\n", 0o755)
@example("m.txt", "", "a", "", "utf-8", "\n", 0o644)
def test_git_apply_reproduces_the_bytes(name, old, new, added, encoding, ending, mode):
    old += "\ncafé" if encoding == "latin-1" else ""
    assume(old != new and (ending == "\n" or "\n" in old))
    with tempfile.TemporaryDirectory() as scratch:
        original = write(Path(scratch, "original"), {name: old.replace("\n", ending).encode(encoding)})
        (original / name).chmod(mode)
        start = hashes(original)
        copy = shutil.copytree(original, Path(scratch, "copy"))
        patch = apply(copy, (name, new), ("new/" + name, added))
        assert (copy / name).read_bytes() == new.replace("\n", ending).encode(encoding)
        git(original, "apply", input=patch_of(patch))
        assert hashes(original) == hashes(copy)
        assert {change.path: change.as_result()["after_sha256"] for change in patch} == hashes(copy)
        assert (copy / name).stat().st_mode & 0o777 == mode
        assert (original / name).stat().st_mode & 0o100 == mode & 0o100
        git(original, "apply", "--reverse", input=patch_of(patch))
        assert hashes(original) == start


def test_replacements_leave_mixed_line_endings_alone(tmp_path):
    write(tmp_path, {"m.py": b"a\r\nb\nc\r\nd\r\ne\n", "same.py": "x"})
    patch = apply(tmp_path, ("m.py", [("c\nd", "C\nnew\nd"), ("new", "N")]), ("same.py", "x"))
    assert (tmp_path / "m.py").read_bytes() == b"a\r\nb\nC\r\nN\r\nd\r\ne\n"
    assert [change.path for change in patch] == ["m.py"]


@pytest.mark.parametrize(
    ("path", "change", "code", "words"),
    [
        ("/absolute.py", "x", "PATH_DENIED", "relative"),
        ("sub/../../x", "x", "PATH_DENIED", "'..'"),
        (".GIT/config", "x", "PATH_DENIED", "version control"),
        ("sub/.env.local", "x", "PATH_DENIED", "environment"),
        ("link/x.py", "x", "PATH_DENIED", "link"),
        ("test_m.py", "y", "PROTECTED_FILE", "is a test"),
        ("sub/conftest.py", "x", "PROTECTED_FILE", "configures"),
        ("m.py", [("total =  1", "")], "EDIT_ERROR", "nearest is line 1"),
        ("m.py", [("total", "")], "EDIT_ERROR", "lines 1 and 2"),
        ("./a.py", "z", "EDIT_ERROR", "more than once"),
        ("latin.txt", "\n日", "EDIT_ERROR", "U+65E5"),
        ("m.py/x.py", "x", "EDIT_ERROR", "is a file"),
        ("sub", "x", "EDIT_ERROR", "is a folder"),
    ],
)
def test_one_bad_edit_stops_them_all(tmp_path, path, change, code, words):
    files = {"m.py": "total = 1\ntotal = 2\n", "test_m.py": "", "latin.txt": b"caf\xe9", "sub/k": ""}
    before = hashes(write(tmp_path, files))
    (tmp_path / "link").symlink_to("sub")
    with pytest.raises(DittoError) as raised:
        apply(tmp_path, ("a.py", "fine"), (path, change))
    assert raised.value.code == code and words in raised.value.message
    assert hashes(tmp_path) == before


def test_stale_hashes_and_empty_changes(tmp_path):
    write(tmp_path, {"m.py": "x\r\n"})
    for path, digest in [("m.py", "0" * 64), ("m.py", None), ("new.py", "0" * 64)]:
        with pytest.raises(DittoError) as raised:
            apply_edits(
                tmp_path, [Edit(path=path, expected_sha256=digest, content="y")], Protection(tmp_path)
            )
        assert raised.value.code == "HASH_MISMATCH"
    with pytest.raises(DittoError, match="change nothing"):
        apply(tmp_path, ("m.py", "x\n"))
    with pytest.raises(ValidationError, match="either content or replacements"):
        Edit(path="m.py", expected_sha256=None)


def test_protects_by_convention_glob_and_command(tmp_path):
    files = {
        "package.json": '{"scripts": {"test": "eslint index.js && sh ci/go.sh"}}',
        "ci/go.sh": "python verify.py solution.py > out.txt\n",
        "pytest.ini": "[pytest]\npython_files = check_*.py",
    }
    free = ["index.js", "solution.py", "statistics.py", "out.txt", "latest.py", "pkg/json.py", "contest/a.js"]
    write(tmp_path, files | dict.fromkeys([*free, "verify.py", "data/a/b.json"], ""))
    protection = Protection(tmp_path, ["./Data", "*.golden"], "npm test")
    new = """Tests/x.txt a/ConfTest.py a.test.mjs test-a.js a_test.py sitecustomize/__init__.py x.pth check_a.py
        pytest.py _pytest/__init__.py src/json.py x-1.dist-info/entry_points.txt .npmrc node_modules/a/i.js
        setup.cfg tox.ini pyproject.toml a/b.GOLDEN data/new"""
    assert [path for path in new.split() if not protection.reason(path)] == []
    assert set(protection.hashes) == {*files, "verify.py", "data/a/b.json"}
    assert protection.unused_globs() == ["*.golden"]
    with pytest.raises(DittoError, match="--protect"):
        Protection(tmp_path, ["../x"])


@settings(max_examples=30)
@given(NAMES, BODY, st.none() | BODY, st.binary(max_size=20), st.sampled_from([0o644, 0o755]))
def test_git_apply_deletes_and_renames(name, old, new, deleted, mode):
    with tempfile.TemporaryDirectory() as scratch:
        original = write(Path(scratch, "original"), {name: old, "gone/" + name: deleted, "kept": ""})
        (original / name).chmod(mode)
        start, copy = hashes(original), shutil.copytree(original, Path(scratch, "copy"))
        edits = [
            Edit(path=name, expected_sha256=start[name], rename_to="moved/" + name, content=new),
            Edit(path="gone/" + name, expected_sha256=start["gone/" + name], delete=True),
        ]
        patch = apply_edits(copy, edits, Protection(copy))
        git(original, "apply", input=patch_of(patch))
        assert sorted(path.name for path in copy.iterdir()) == ["kept", "moved"]
        assert hashes(original) == hashes(copy)
        for folder in (original, copy):
            assert (folder / "moved" / name).stat().st_mode & 0o100 == mode & 0o100
        for change in patch:
            change.write(copy, applied=False)
        assert hashes(copy) == start


@pytest.mark.parametrize(
    ("path", "fields", "code"),
    [
        ("test_m.py", {"delete": True}, "PROTECTED_FILE"),
        ("test_m.py", {"rename_to": "old.txt"}, "PROTECTED_FILE"),
        ("test_m.py", {"content": "loosened"}, "PROTECTED_FILE"),
        ("m.py", {"rename_to": "conftest.py"}, "PROTECTED_FILE"),
        ("m.py", {"rename_to": "test_new.py"}, "PROTECTED_FILE"),
        ("m.py", {"rename_to": "../m.py"}, "PATH_DENIED"),
        ("m.py", {"rename_to": "n.py"}, "EDIT_ERROR"),
    ],
)
def test_adding_tests_frees_no_existing_test_and_no_rename(tmp_path, path, fields, code):
    before = hashes(write(tmp_path, dict.fromkeys(["m.py", "n.py", "test_m.py"], "x")))
    edits = [Edit(path=path, expected_sha256=before[path], **fields)]
    with pytest.raises(DittoError) as raised:
        apply_edits(tmp_path, edits, Protection(tmp_path), add_tests=True)
    assert raised.value.code == code and hashes(tmp_path) == before


def test_a_missed_search_quotes_the_nearest_lines(tmp_path):
    first, second = "\tif not items:\n\t\treturn None", "\tif not items:\n\t\treturn total / count"
    write(tmp_path, {"m.py": f"def a():\n{first}\ndef b():\n{second}\n"})
    with pytest.raises(DittoError) as raised:
        apply(tmp_path, ("m.py", [("    if not items:\n        return total/n", "")]))
    assert raised.value.message.endswith(f"line 5, where the file has:\n{second}")
