"""Pins the release report's source, and watches it for edits."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from ditto_activities import Settings
from ditto_activities._internal import store_release_source
from ditto_cli._output import Output
from ditto_dev import _internal as dev
from ditto_runtime import Artifacts
from ditto_workflows.conversation import Setup
from ditto_workflows.release import ReleaseSetup


async def pin_source(pinned: Any, paths: Sequence[Path], artifacts: Artifacts) -> Any:
    """Give the setup's `source`: the one in `paths`, or else the one that is `pinned`, or else the sample."""
    if len(paths) > 1:
        raise click.UsageError("The release report takes one --source.")
    # The same path again keeps the pin, so that an edit shows as drift and not as another conversation.
    if paths and not (isinstance(pinned, dict) and pinned.get("path") == str(paths[0].absolute())):
        return await store_release_source(paths[0], artifacts)
    if pinned is None:
        return {"sha256": (await artifacts.put(dev.SOURCE)).sha256}
    return pinned


def watch_source(out: Output, settings: Settings, setup: Setup) -> Settings:
    """Let a worker that this command runs see the release source, and say so if that file has changed."""
    if not isinstance(setup, ReleaseSetup) or not (path := Path(setup.source.path or "")).is_absolute():
        return settings
    with suppress(OSError):
        if setup.source.sha256 not in (None, hashlib.sha256(path.read_bytes()).hexdigest()):
            out.note(
                f"{path} has changed since the conversation began. No report will use the edit.", "yellow"
            )
    if path.resolve().is_relative_to(settings.workspace):
        return settings
    return settings.model_copy(update={"workspace": path.resolve().parent})
