"""A worker's connections to MCP servers."""

import asyncio
from typing import TYPE_CHECKING, Any

from ditto_runtime import DittoError

from .._extras import load_extra
from .._settings import McpServer, Settings, environment

if TYPE_CHECKING:
    from mcp.types import Tool as ListedTool

    from ._client import Connection


class Connections:
    """One for each tenant and server, since a server may keep state. An idle one closes after ten minutes."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._current: dict[tuple[str, str], Connection] = {}
        self._living: set[Connection] = set()

    def server(self, name: str) -> McpServer:
        if name not in self._settings.mcp:
            known = ", ".join(self._settings.mcp) or "none"
            raise DittoError(
                "MCP_SERVER_NOT_FOUND",
                f"This worker has no MCP server {name[:80]!r} (it has: {known}). Add it under `mcp` in its settings.",
            )
        return self._settings.mcp[name]

    async def requirements(self, name: str) -> tuple[Any, dict[str, str]]:
        """Give the SDK's client module and the server's variables, or raise if this worker lacks either."""
        server = self.server(name)
        # The import takes long enough to make other activities miss their heartbeats.
        sdk = await asyncio.to_thread(load_extra, "._client", __package__, extra="mcp", needed_by="MCP")
        variables, wanted = environment(), [*server.env, *filter(None, [server.token_env])]
        if missing := [variable for variable in wanted if not variables.get(variable)]:
            raise DittoError(
                "INVALID_SETTINGS", f"MCP server {name} needs {missing[0]}. Set it on the worker."
            )
        return sdk, {variable: variables[variable] for variable in wanted}

    async def listing(self, tenant: str, name: str) -> tuple["Connection", dict[str, "ListedTool"]]:
        """Give a connection that has just answered, and its tools, or raise `MCP_UNAVAILABLE`."""
        server = self.server(name)
        sdk, variables = await self.requirements(name)
        while True:
            connection = self._current.get((tenant, name))
            fresh = connection is None or connection.closing.is_set()
            if connection is None or fresh:
                connection = self._current[tenant, name] = sdk.Connection(name, server, variables)
                self._living = {each for each in self._living if not each.holder.done()} | {connection}
            try:
                async with asyncio.timeout(server.connect_seconds):
                    return connection, await connection.list_tools()
            except DittoError:
                raise
            except Exception as error:
                if isinstance(error, TimeoutError) and connection.calls:
                    # A server may answer one request at a time. Closing it would cut short another task's effect.
                    raise DittoError("MCP_UNAVAILABLE", f"MCP server {name} is busy with a call.") from None
                connection.abandon()
                if fresh:  # An older connection may just have outlived its server, so that gets another try.
                    raise DittoError("MCP_UNAVAILABLE", connection.unavailable(error)) from None

    async def close(self) -> None:
        """Return once every child process has ended."""
        for connection in self._living:
            connection.abandon()
        await asyncio.gather(*(connection.holder for connection in self._living), return_exceptions=True)
