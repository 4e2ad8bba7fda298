"""Replay with Temporal's own Replayer, as a user's test would."""

from temporalio.worker import Replayer

from ditto_runtime import DittoPlugin


async def replayed(histories, *components):
    """Replay the histories and return how many there were. A mismatch raises."""

    async def stream():
        for history in histories:
            yield history

    await Replayer(workflows=[], plugins=[DittoPlugin(*components)]).replay_workflows(stream())
    return len(histories)
