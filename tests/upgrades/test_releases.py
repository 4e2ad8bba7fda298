"""What a release recorded never changes. No command accepts a failure here: undo the change."""

import pytest

from tests.upgrades import archives, record, releases, surface
from tests.upgrades.releases import RELEASES, file_hashes, page_hashes

each_release = pytest.mark.parametrize("name", RELEASES)


def test_only_the_current_fixtures_may_be_unreleased():
    assert {version.name for version in archives.VERSIONS} - set(RELEASES) <= {archives.CURRENT.name}


@each_release
def test_its_fixtures_are_as_it_recorded_them(name):
    assert file_hashes(archives.FIXTURES / name) == RELEASES[name]["files"]


@each_release
def test_its_pages_are_still_saved(name):
    for renderer, pages in RELEASES[name]["pages"].items():
        assert pages.items() <= page_hashes(renderer).items()


@each_release
@pytest.mark.parametrize("part", surface.PARTS, ids=lambda part: part.__name__)
def test_nothing_that_it_made_public_is_removed_or_changed(name, part):
    breaks, _ = surface.differences(RELEASES[name]["surface"][part.__name__], part())
    assert breaks == []


def test_released_fixtures_are_neither_recorded_nor_released_again(monkeypatch, tmp_path):
    monkeypatch.setattr(archives, "CURRENT", tmp_path / "v1")
    monkeypatch.setattr(releases, "FOLDER", tmp_path)
    with pytest.raises(SystemExit, match="v1 is released"):
        record.main({"store"})
    with pytest.raises(SystemExit, match="v1 is released"):
        releases.release(archives.CURRENT)
    assert list(tmp_path.iterdir()) == []
