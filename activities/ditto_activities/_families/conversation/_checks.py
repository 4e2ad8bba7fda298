"""Checks the conversations in a folder, each by its own manifest."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from ditto_activities._publishing._findings import counted
from ditto_activities._publishing._folder import Folder
from ditto_activities._publishing._manifest import MANIFEST, Manifest
from ditto_workflows.conversation import State, View
from ditto_workflows.conversation._internal import token_of

from ._page import RENDERER, render_view

_SUFFIX = ".manifest.json"


def check_conversations(found: Folder) -> Sequence[str]:
    """Give the IDs of those that were found. One that has lost its manifest is known by its views."""
    ids = {path.name.removesuffix(_SUFFIX) for path in found.root.glob(f"results/*{_SUFFIX}")}
    viewed = {path.stem.rpartition("-r")[0] for path in found.root.glob("inbox/*-r*.json")}
    ids |= {id for id in viewed if found.has(f"results/{id}.json")}
    named = sorted(filter(str.isprintable, ids))  # Any other file is merely extra.
    for id in named:
        _check(found, id)
    if named:
        found.unchecked += [
            "The quotes in the views, and that the work's files are right: the turns and sources are not here.",
            "That the folder has every conversation and its newest revision.",
        ]
    return named


def _check(found: Folder, id: str) -> None:
    listing, latest = f"results/{id}{_SUFFIX}", f"results/{id}.json"
    if (manifest := found.load(listing, Manifest)) is None:
        found.give_up(f"Conversation {id} and extra files, since {listing} cannot be read.")
        return
    found.check_hashes(manifest.files, f" of conversation {id}")
    listed = [file.file for file in manifest.files]
    renders = found.can_render(
        manifest, RENDERER, f"That the pages of conversation {id} say what its views do"
    )
    needed, views = [latest], {}
    for name in filter(re.compile(rf"inbox/{re.escape(id)}-r\d+\.json").fullmatch, listed):
        if (view := found.load(name, View)) is None:
            continue
        needed.append(page := name.removesuffix(".json") + ".md")
        if view.token != token_of(view) or name != f"inbox/{view.session_id}-r{view.revision}.json":
            found.fault(name, "altered", "Its token is not the SHA-256 of this revision's view.")
        elif view.artifact and view.artifact not in manifest.files:
            found.fault(view.artifact.file, "altered", f"It is not the file that {name} names.")
        elif not renders or found.compare({page: render_view(view).encode()}, name):
            views[view.revision] = view
    if state := found.load(latest, State):
        if state.memory_revision > 0:
            needed.append(f"inbox/{id}-r{state.memory_revision}.json")
        shown = views.get(state.revision)
        # A state that was read before its revision ended has no view, though the folder may.
        if shown and (state.view or state.memory_revision == state.revision):
            told = state.view and state.view.model_copy(update={"delivered": shown.delivered})
            if (told, state.status) != (shown, shown.kind):
                found.fault(latest, "altered", f"It does not have the view of revision {state.revision}.")
            elif odd := [file for file in state.files if file not in manifest.files]:
                found.fault(odd[0].file, "altered", f"It is not the file that {latest} names.")
    found.check_manifest(listing, manifest, "conversation", id, [*listed, *needed])
    if views:
        parts = "token, file and page" if renders else "token and file"
        found.checked.append(f"The {parts} of {counted(len(views), 'view')} of conversation {id}.")
    found.unchecked += [
        f"More than the hashes of the report in {path.parent}: verify that folder too."
        for path in map(PurePosixPath, listed)
        if path.name == MANIFEST
    ]
