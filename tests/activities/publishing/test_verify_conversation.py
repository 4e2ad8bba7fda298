"""A folder that two conversations share, checked offline."""

import json
import shutil
from functools import partial

import pytest

from ditto_activities import Settings, Stores, verify_report
from ditto_activities._families.conversation._folder import export_conversation
from ditto_dev import ScriptedModel, embedded
from ditto_dev._demos._conversation import analyse
from ditto_runtime import DittoError
from ditto_workflows.conversation import State
from tests.activities.publishing.folders import assert_each_file_is_named, mend_manifest, mismatches, replace
from tests.activities.publishing.pages import make_report
from tests.workflows.conversation.talks import CORRECTION, REST, VAGUE, talk

MANIFEST = "results/a.manifest.json"
TENANT = "verify-talks"


@pytest.fixture(scope="module")
async def delivered(stack, tmp_path_factory):
    base = tmp_path_factory.mktemp("talks")
    with ScriptedModel(analyse) as model:
        settings = Settings.load(home=stack.home, workspace=base, **model.settings)
        async with embedded(settings=settings, tenant=TENANT, task_queue=TENANT) as ditto:
            for id, text in [("a", VAGUE), ("a-r1", VAGUE), ("a", REST), ("a", CORRECTION)]:
                state = await talk(ditto, base, id).send(text)
                await export_conversation(
                    state, ditto.stores.memory, ditto.artifacts, ditto.tenant, base / "out"
                )
                assert mismatches(base / "out") == set()
    return base / "out"


@pytest.fixture
def out(delivered, tmp_path):
    return shutil.copytree(delivered, tmp_path / "out")


def test_an_untouched_folder_passes_and_says_what_is_not_checked(out):
    found = verify_report(out)
    assert found.checked == (
        "The hash and size of 9 files of conversation a.",
        "The token, file and page of 3 views of conversation a.",
        "The hash and size of 3 files of conversation a-r1.",
        "The token, file and page of 1 view of conversation a-r1.",
    )
    assert "The quotes" in found.unchecked[0] and "newest revision" in found.unchecked[1]


def test_each_file_is_named_when_it_is_altered_missing_or_extra(out):
    assert_each_file_is_named(out, 14)
    (out / "artifacts" / "a-r4.md").touch()
    assert mismatches(out) == {("artifacts/a-r4.md", "extra")}
    (out / "results" / "\udcff.manifest.json").touch()
    assert ("results/?.manifest.json", "extra") in mismatches(out)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("artifacts/a-r2.md", b"128", b"129"),
        ("inbox/a-r2.json", b"2500", b"9900"),
        ("inbox/a-r2.md", b"25.00", b"99.00"),
        ("results/a.json", b"2500", b"9900"),
    ],
)
def test_an_edit_with_a_mended_manifest_is_found(out, name, old, new):
    replace(out / name, old, new)
    mend_manifest(out, MANIFEST)
    assert mismatches(out) == {(name, "altered")}


def test_the_newest_view_cannot_be_dropped_while_the_state_names_it(out):
    for path in out.glob("*/a-r3.*"):
        path.unlink()
    files = json.loads((out / MANIFEST).read_bytes())["files"]
    mend_manifest(out, MANIFEST, files=[each for each in files if "a-r3" not in each["file"]])
    assert mismatches(out) == {(MANIFEST, "altered")}


def test_the_state_must_keep_its_view_its_token_and_its_files(out):
    path = out / "results/a.json"
    state = json.loads(path.read_bytes())
    [file] = state["files"]
    for changes, blamed in [
        ({"view": None}, "results/a.json"),
        ({"approved_by": "the board"}, "results/a.json"),
        ({"view": state["view"] | {"token": "0" * 64}}, "results/a.json"),
        ({"files": [file | {"sha256": "0" * 64}]}, file["file"]),
    ]:
        path.write_text(json.dumps(state | changes))
        mend_manifest(out, MANIFEST)
        assert mismatches(out) == {(blamed, "altered")}


async def test_a_later_release_lays_out_again_the_pages_of_a_conversation_that_goes_on(out, stack, delivered):
    state = State.model_validate_json((out / "results/a.json").read_bytes())
    (out / "inbox/a-r1.md").write_text("Another layout.")
    async with await Stores.open(Settings.load(home=stack.home)) as stores:
        export = partial(export_conversation, state, stores.memory, stores.artifacts(TENANT), TENANT, out)
        with pytest.raises(DittoError, match=r"OUTPUT_CONFLICT.*a-r1\.md"):
            await export()
        mend_manifest(out, MANIFEST, renderer="earlier")
        await export()
    assert (out / "inbox/a-r1.md").read_bytes() == (delivered / "inbox/a-r1.md").read_bytes()
    assert mismatches(out) == set()


def test_a_report_in_the_same_folder_is_checked_too(out):
    for name, data in make_report({"n": 3}, ["/n"]).items():
        (out / name).write_bytes(data)
    assert mismatches(out) == set()
    replace(out / "result.json", b"3", b"4")
    assert mismatches(out) == {("result.json", "altered")}
