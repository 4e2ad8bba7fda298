"""`verify` renders a folder's pages again if its manifest names today's renderer, so a name stands for bytes."""

import difflib
from itertools import islice

import pytest

from ditto_activities._publishing._folder import Folder
from ditto_activities._publishing._manifest import Manifest
from tests.upgrades.golden_pages import NAMES, RENDERERS, saved_pages
from tests.upgrades.releases import RELEASES

RELEASED = sorted({each for release in RELEASES.values() for each in release["renderers"].items()})
CHANGED = """\
The {kind} renderer, {name}, now writes other bytes for {page!r}, so `verify` would call released folders altered.
If that is a mistake, undo it. Otherwise:
1. Give the renderer a new name: `RENDERER`, in the family's module that writes the pages.
2. Keep the old layout for manifests with the old name, so that released folders are checked as fully as now.
3. Save the new pages with `python -m tests.upgrades.golden_pages`, and go on comparing the old ones here.
{diff}"""


@pytest.mark.parametrize("kind", RENDERERS)
def test_a_renderer_writes_the_pages_saved_under_its_name(kind):
    name = NAMES[kind]
    saved, rendered = saved_pages(name), dict(RENDERERS[kind]())
    assert rendered.keys() == saved.keys(), "Save new pages with `python -m tests.upgrades.golden_pages`."
    for page, text in rendered.items():
        if text != saved[page]:
            lines = difflib.unified_diff(saved[page].split("\n"), text.split("\n"), "saved", "today", n=1)
            diff = "\n".join(repr(line[:300]) for line in islice(lines, 30))
            pytest.fail(CHANGED.format(kind=kind, name=name, page=page, diff=diff), pytrace=False)


@pytest.mark.parametrize(("kind", "name"), RELEASED)
def test_the_pages_of_a_released_renderer_are_still_checked(kind, name, tmp_path):
    manifest = Manifest(kind=kind, task_id="t", renderer=name, files=())
    assert Folder(tmp_path).can_render(manifest, NAMES[kind], "The pages"), (
        "Keep the old layout for the old name."
    )
