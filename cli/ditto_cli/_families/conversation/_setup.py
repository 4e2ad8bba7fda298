"""Works out which application and setup `dittoctl chat` means, from its flags and from earlier turns."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from ditto_activities import Settings
from ditto_cli._output import Output
from ditto_runtime import Artifacts, DittoError
from ditto_workflows.conversation import Application, Setup
from ditto_workflows.release import RELEASE, ReleaseSetup


def find_application(modules: Sequence[ModuleType]) -> Application[Any, Any]:
    if not modules:
        return RELEASE
    found = {each.name: each for each in vars(modules[0]).values() if isinstance(each, Application)}
    if len(found) != 1:
        has = ", ".join(found) or "none"
        raise DittoError("LOAD_FAILED", f"--app needs one Application at the top level, and this has {has}.")
    return found.popitem()[1]


async def make_setup(
    application: Application[Any, Any],
    opening: dict[str, Any] | None,
    given: dict[str, Any],
    paths: Sequence[Path],
    artifacts: Artifacts,
) -> Setup:
    """Lay the flags over what the conversation was opened with. The workflow refuses any that differ."""
    if opening and opening["application"] != application.name:
        raise DittoError(
            "TASK_CONFLICT",
            f"This conversation belongs to the application {opening['application']}, not {application.name}. "
            "Name the same --app on every turn, or use a new ID.",
        )
    fields = (opening["input"] if opening else {}) | given
    if application is RELEASE:
        if len(paths) > 1:
            raise click.UsageError("The release report takes one --source.")
        pinned = fields.get("source")
        # The same path again keeps the pin, so that an edit shows as drift and not as another conversation.
        if paths and not (isinstance(pinned, dict) and pinned.get("path") == str(paths[0].absolute())):
            from ditto_activities._families.release._release import store_release_source

            fields["source"] = await store_release_source(paths[0], artifacts)
        elif pinned is None:
            from ditto_dev._demos._conversation import SOURCE

            fields["source"] = {"sha256": (await artifacts.put(SOURCE)).sha256}
    elif paths:
        from ditto_activities import store_source

        fields["sources"] = [await store_source(path, artifacts) for path in paths]
    flags = {"sources": "--source", "mode": "--mode"}
    known = application.setup.model_fields
    for name, flag in flags.items():
        if name in fields and name not in known:
            raise click.UsageError(f"The application {application.name} takes no {flag}.")
        if name not in fields and name in known and known[name].is_required():
            raise click.UsageError(f"The application {application.name} needs {flag} on its first turn.")
    setup: Setup = application.setup.model_validate(fields)
    return setup


def watching(out: Output, settings: Settings, setup: Setup) -> Settings:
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
