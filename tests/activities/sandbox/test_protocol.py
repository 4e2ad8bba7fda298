"""The checks and parsers on the host's side."""

import io
import os
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ditto_activities._sandbox._archives import pack, unpack
from ditto_activities._sandbox._job import Job
from ditto_activities._sandbox._protocols import STDOUT
from ditto_activities._sandbox._runner import Sandbox
from ditto_activities._sandbox._transcript import Transcript
from ditto_runtime import DittoError


@given(st.binary(max_size=100), st.binary(max_size=100), st.integers(1, 60))
def test_a_transcript_is_the_same_however_it_is_cut(printed, archive, step):
    whole = b"ready\nstarted\n" + printed + b"the-mark 7 disk\n" + archive
    kept = io.BytesIO()
    transcript = Transcript("the-mark", kept, len(printed), len(archive))
    for start in range(0, len(whole), step):
        transcript.feed(STDOUT, whole[start : start + step])
    assert (transcript.streams(), transcript.status, transcript.limit) == ((printed, b""), 7, "disk")
    assert kept.getvalue() == archive and not transcript.output_full


def test_an_archive_writes_only_inside_its_folder(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/link").symlink_to(tmp_path)
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name in ("../up", f"{tmp_path}/absolute", "link/through", "./fine"):
            archive.addfile(tarfile.TarInfo(name))
    data.seek(0)
    assert list(unpack(data, tmp_path / "out", 100)) == ["fine"]
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_packing_keeps_links_and_leaves_out_owners_and_special_bits(tmp_path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/program").write_text("x")
    (tmp_path / "folder/program").chmod(0o4755)
    (tmp_path / "link").symlink_to("/etc")
    job, data = Job(["true"], tmp_path, None, {}, [], None, 1), io.BytesIO()
    pack(job, data, 1)
    data.seek(0)
    with tarfile.open(fileobj=data) as archive:
        members = {member.name: member for member in archive if member.name.startswith("work")}
    assert sorted(members) == ["work/folder", "work/folder/program", "work/link"]
    assert (members["work/link"].linkname, members["work/folder/program"].mode) == ("/etc", 0o755)
    assert {(member.uname, member.gname) for member in members.values()} == {("", "")}
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(DittoError, match="pipe is not a file"):
        pack(job, io.BytesIO(), 1)


def test_input_that_cannot_fit_is_refused():
    with pytest.raises(DittoError, match="scratch_mb"):
        pack(Job(["true"], None, b"x" * 2**21, {}, [], None, 1), io.BytesIO(), 1)


@pytest.mark.parametrize(
    "given_",
    [
        {"command": "ls -l"},
        {"command": []},
        {"command": ["echo", "a\0b"]},
        {"command": ["echo", "x" * 200_000]},
        {"env": {"A B": "1"}},
        {"seconds": 0},
        {"collect": ["../x"]},
        {"collect": ["/etc/passwd"]},
        {"collect": ["x"], "into": None},
    ],
)
async def test_a_bad_request_is_refused(given_, tmp_path):
    with pytest.raises(DittoError) as raised:
        await Sandbox().run(**{"command": ["true"], "into": tmp_path} | given_)
    assert raised.value.code == "INVALID_INPUT"
