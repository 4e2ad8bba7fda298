"""The keys under which a task had effects before it continued as new.

A run knows its own keys. Carrying the earlier ones from run to run would make history grow quadratically.
"""

from collections.abc import Sequence

from ditto_runtime import DittoError
from ditto_runtime._internal import Step, key_digest

from ._database import Database

_BATCH = 200


class UsedKeys:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def record(self, step: Step, digests: Sequence[str]) -> None:
        """Store what the run before `step`'s has used, over what a re-run or a reset has left behind."""
        task = [step.tenant, step.task]
        async with self._database.transaction() as transaction:
            await transaction.fetch(
                "DELETE FROM ditto_used_keys WHERE tenant = ? AND task = ? AND generation >= ?",
                [*task, step.generation],
            )
            for start in range(0, len(digests), _BATCH):
                rows = [[*task, each, step.generation] for each in digests[start : start + _BATCH]]
                await transaction.fetch(
                    "INSERT INTO ditto_used_keys (tenant, task, digest, generation) "
                    f"VALUES {', '.join('(?, ?, ?, ?)' for _ in rows)} ON CONFLICT DO NOTHING",
                    [value for row in rows for value in row],
                )

    async def has(self, step: Step) -> bool:
        return step.generation > 0 and bool(
            await self._database.fetch(
                "SELECT 1 FROM ditto_used_keys WHERE tenant = ? AND task = ? AND digest = ? AND generation <= ?",
                [step.tenant, step.task, key_digest(step.key), step.generation],
            )
        )

    async def require_new(self, step: Step) -> None:
        """The key's receipts would answer the stage, which would report success and do nothing."""
        if await self.has(step):
            raise DittoError(
                "DUPLICATE_KEY",
                f"Key {step.key!r} had an effect before the task continued as new. Give each run its own key, "
                "such as one with a counter from `loop.state`.",
            )
