"""Leases on steps, by which a retry waits for an earlier attempt that is still at work."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import NoReturn

from ditto_runtime import DittoError, digest
from ditto_runtime._internal import Step

from ._database import Database

LEASE_SECONDS = 6.0
RENEW_SECONDS = LEASE_SECONDS / 4
POLL_SECONDS = 0.2


async def keep_renewing(renew: Callable[[], Awaitable[object]]) -> NoReturn:
    while True:
        await asyncio.sleep(RENEW_SECONDS)
        with suppress(DittoError):
            await renew()


class Leases:
    """They only save work, such as a paid reply. An effect is guarded by its receipt."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @asynccontextmanager
    async def holding(self, step: Step, *, wait: bool) -> AsyncIterator[None]:
        """Hold the step's lease, after its last holder if `wait` is set.

        It is first written when it is due for renewal, which is long before Temporal would start a retry. So a
        quick step writes nothing.
        """
        database, name = self._database, digest([step.tenant, step.task, step.path])
        is_written = False

        async def renew() -> None:
            nonlocal is_written
            is_written = True
            await database.fetch(
                f"INSERT INTO ditto_leases (name, expires_at) VALUES (?, {database.now} + {LEASE_SECONDS}) "
                "ON CONFLICT (name) DO UPDATE SET expires_at = excluded.expires_at",
                [name],
            )

        held = f"SELECT 1 FROM ditto_leases WHERE name = ? AND expires_at > {database.now}"
        while wait and await database.fetch(held, [name]):
            await asyncio.sleep(POLL_SECONDS)
        renewing = asyncio.create_task(keep_renewing(renew))
        try:
            yield
        finally:
            renewing.cancel()
            if is_written:
                with suppress(DittoError):  # Those of dead workers go too.
                    await database.fetch(
                        f"DELETE FROM ditto_leases WHERE name = ? OR expires_at < {database.now}", [name]
                    )
