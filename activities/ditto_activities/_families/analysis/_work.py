"""What the tools share: a time limit, and local copies of stored bytes."""

from pathlib import Path
from tempfile import mkdtemp

from ditto_activities._publishing._integrity import intact
from ditto_runtime import Artifact, ToolContext

HOUR = 3600


async def fetch(context: ToolContext, artifact: Artifact | str) -> Path:
    """Copy stored bytes into the call's temporary folder."""
    path = Path(mkdtemp(dir=context.temp_dir), "content")
    with intact("material"):
        await context.artifacts.get_file(artifact, path)
    return path
