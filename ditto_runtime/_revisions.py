"""The engine's revision, which decides what commands a run issues.

A run reads it in its first activity, so it lies in history, and new code gives an old history the old commands.
Raise it for a change of commands, or for a new field that an older worker must not ignore.

1. The first release.
2. An activity's ID names its node and tool. A run claims its task again after continue-as-new. Wide fan-outs are
   paced, long child IDs are shortened, and a Graph's workflow ends when no Loop waits for it.
3. An agent counts progress by its effects and its refused calls, and stops at a cap in money. A conversation sends a
   refused reply back to the model.
4. The inline layout runs the claim's `local_tools` as local activities. In the staged layout, an agent runs a
   decision and its only call in one child, which spends no activity on observing a result that needs no cut.
"""

REVISION = 4


class WorkerTooOld(Exception):
    """No `DittoError`, so that only the workflow task fails, and Temporal offers it to another worker."""

    def __init__(self, revision: int) -> None:
        super().__init__(
            f"The task runs on engine revision {revision}, and this worker knows only up to {REVISION}. "
            "Upgrade ditto-runtime."
        )


def require_revision(revision: int) -> None:
    if revision > REVISION:
        raise WorkerTooOld(revision)
