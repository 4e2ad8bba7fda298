"""Replays saved histories."""

import os
from pathlib import Path

from ditto_activities._internal import FAMILIES, replay_histories


async def replay(path: str | os.PathLike[str], *components: object) -> list[Path]:
    """Replay a history, or all under a folder, against the bundled workflows and `components`.

    Returns the files. The first that the code no longer matches raises `REPLAY_MISMATCH`.
    """
    return await replay_histories(path, FAMILIES, *components)
