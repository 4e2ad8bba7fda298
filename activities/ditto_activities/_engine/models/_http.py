"""Connections to model servers."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from ssl import SSLContext

import httpx

CONNECT_SECONDS = 10


class Clients:
    """Lends each request a client of its own, the one that was used last if it is free.

    One shared client polls every idle socket twice for each request, and once it has more connections than its
    keep-alive limit it closes every idle one. The worker's activity slots bound how many clients there are.
    """

    def __init__(self) -> None:
        self._all: list[httpx.AsyncClient] = []
        self._free: list[httpx.AsyncClient] = []

    @contextmanager
    def borrow(self) -> Iterator[httpx.AsyncClient]:
        free = self._free
        client = free.pop() if free else self._open()
        try:
            yield client
        finally:
            free.append(client)

    async def aclose(self) -> None:
        clients, self._all, self._free = self._all, [], []
        for client in clients:
            await client.aclose()

    @cached_property
    def _tls(self) -> SSLContext:
        return httpx.create_ssl_context()

    def _open(self) -> httpx.AsyncClient:
        client = httpx.AsyncClient(
            headers={"content-type": "application/json"},
            timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
            verify=self._tls,
            # A proxy from the environment cannot reach this machine's own servers.
            mounts={f"all://{host}": None for host in ("127.0.0.1", "localhost", "[::1]")},
        )
        self._all.append(client)
        return client
