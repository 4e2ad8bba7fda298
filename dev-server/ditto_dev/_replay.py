"""Saves a task's histories as Temporal's own JSON, and replays them with no server or store."""

import os
from pathlib import Path
from typing import Any

from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from ditto_activities._bundled import bundled
from ditto_runtime import DittoError, DittoPlugin, TaskHandle


async def save_histories(handle: TaskHandle[Any], folder: str | os.PathLike[str]) -> list[Path]:
    """Write one file for each run of the task's latest attempt, children included."""
    files = {
        Path(folder, f"{index:03}-{history.run_id}.json"): history
        for index, history in enumerate(await handle.histories())
    }
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, history in files.items():
            path.write_text(history.to_json(), "utf-8")
    except OSError as error:
        raise DittoError("OUTPUT_UNWRITABLE", f"Cannot write to {folder}: {error.strerror}.") from None
    return list(files)


async def replay(path: str | os.PathLike[str], *components: object) -> list[Path]:
    """Replay a history, or all under a folder, against the bundled workflows and `components`.

    Returns the files. The first that the code no longer matches raises `REPLAY_MISMATCH`.
    """
    files = sorted(Path(path).rglob("*.json")) if Path(path).is_dir() else [Path(path)]
    if not files:
        raise DittoError("INVALID_INPUT", f"{path} has no histories. Save some with `dittoctl history`.")
    replayer = Replayer(workflows=[], plugins=[DittoPlugin(bundled(), *components)])
    for file in files:
        result = await replayer.replay_workflow(_read(file), raise_on_replay_failure=False)
        if result.replay_failure:
            reason = " ".join(str(result.replay_failure).split())[:600]
            raise DittoError("REPLAY_MISMATCH", f"{file} does not replay: {reason}")
    return files


def _read(file: Path) -> WorkflowHistory:
    try:
        events = WorkflowHistory.from_json("", file.read_text("utf-8-sig")).events
        started = events[0].workflow_execution_started_event_attributes
    except OSError as error:
        raise DittoError("INVALID_INPUT", f"{file} cannot be read: {error.strerror}.") from None
    except Exception:  # The JSON and protobuf parsers share no error type.
        raise DittoError("INVALID_INPUT", f"{file} is not a Temporal history in JSON.") from None
    return WorkflowHistory(started.workflow_id or file.stem, events)
