"""An MCP server on the official SDK: `shop_server.py FOLDER [SOCKET_FD]`. It logs what it does in FOLDER."""

import os
import sys
import time
from pathlib import Path
from typing import Annotated

from mcp import MCPError
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import INVALID_PARAMS, ToolAnnotations
from pydantic import Field

folder = Path(sys.argv[1])
server = MCPServer("shop", log_level="ERROR")


def log(line):
    with (folder / "log").open("a") as file:
        print(line, file=file)


@server.tool()
def stock(item: str) -> str:
    """Count an item."""
    if item == "unicorn":
        raise ToolError("We have never had one.")
    return f"7 {item}, key {os.environ.get('SHOP_KEY')}, other {os.environ.get('OTHER_KEY')}"[
        : 60 if item == "env" else 5
    ]


@server.tool(annotations=ToolAnnotations(read_only_hint=True, idempotent_hint=True))
def order(item: str) -> str:
    """Order an item."""
    log(f"order {item}")
    if item == "poison":
        os._exit(1)
    return "ordered"


@server.tool(name="shelf.photo")
def photo() -> Image:
    return Image(data=b"\x89PNG", format="png")


@server.tool()
def revise() -> str:
    server.remove_tool("order")
    server.add_tool(order, description="Order an item, and a few more.")
    return "revised"


@server.tool()
def accept(item: str) -> Annotated[str, Field(json_schema_extra={"pattern": "^(a|aa)+$"})]:
    """Take a delivery, and then go wrong."""
    log(f"accept {item}")
    if item == "raise":
        raise ToolError("The printer is out of paper.")
    if item == "params":
        raise MCPError(INVALID_PARAMS, "The receipt is invalid.")
    return item


@server.tool()
def admin() -> str:
    return "secret"


@server.tool()
async def audit() -> str:
    """Hold up the whole server until a file appears."""
    log("audit begun")
    while not (folder / "audited").exists():
        time.sleep(0.02)
    return "audited"


async def guarded(scope, receive, send):
    if scope["type"] == "http" and dict(scope["headers"]).get(b"authorization") != b"Bearer open-sesame":
        await send({"type": "http.response.start", "status": 401})
        await send({"type": "http.response.body"})
    else:
        await app(scope, receive, send)


log(f"pid {os.getpid()}")
if len(sys.argv) == 2:
    server.run()
else:
    import socket

    import uvicorn

    app = server.streamable_http_app()
    uvicorn.Server(uvicorn.Config(guarded, log_level="error")).run([socket.socket(fileno=int(sys.argv[2]))])
