"""A TCP proxy on loopback that can stall, as a congested link does."""

import asyncio
from contextlib import asynccontextmanager, contextmanager, suppress


class Link:
    def __init__(self, target):
        self.address = None
        self._target = target.split(":")
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._connections = set()

    @contextmanager
    def stalled(self):
        """Hold back all bytes, and lose none."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    @asynccontextmanager
    async def serving(self):
        server = await asyncio.start_server(self._connect, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield self
        finally:
            server.close()
            for connection in self._connections:
                connection.cancel()

    async def _connect(self, reader, writer):
        self._connections.add(task := asyncio.current_task())
        with suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection(*self._target)
            await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))
        self._connections.discard(task)
        writer.close()

    async def _copy(self, reader, writer):
        try:
            while data := await reader.read(65536):
                await self._flowing.wait()
                writer.write(data)
                await writer.drain()
        finally:
            writer.close()
