"""An MCP server's tool as a `Tool`, so that gates, grants and receipts apply to it as to any other."""

import base64
import json
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

from ditto_runtime import Artifacts, DittoError, Tool, ToolContext, ToolError, ToolOutput, ToolSchema, digest
from ditto_runtime._internal import McpTool, Part, ToolErrorKind, json_text

from .._json_schema import Schema
from ._connections import Connections

if TYPE_CHECKING:
    from mcp.types import CallToolResult, ContentBlock
    from mcp.types import Tool as ListedTool

_SHOWN_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")


class RemoteTool(Tool):
    """What it may do comes from the operator's settings. A server's own hints are not trusted."""

    def __init__(self, connections: Connections, where: McpTool, recorded: ToolSchema) -> None:
        server = connections.server(where.server)
        self._connections, self._where, self._recorded = connections, where, recorded
        self.name, self.description = recorded.tool, recorded.description
        self.timeout = server.timeout_seconds
        self.requires_approval = _matches(where.name, server.requires_approval)
        self.permitted = _matches(where.name, server.tools)
        if _matches(where.name, server.read):
            self.effect = "read"
        elif _matches(where.name, server.idempotent):
            self.effect = "idempotent"
        # The official SDK reports a tool's uncaught exception as `isError` or, for a ValidationError, as invalid
        # params. Either may come after the effect.
        refuses = self.effect == "read" or server.errors_are_refusals
        self._reported: ToolErrorKind = "Execution" if refuses else "Io"

    def schema(self) -> ToolSchema:
        return self._recorded

    def is_concurrency_safe(self) -> bool:
        return self.effect == "read"

    async def call(self, input: Any, context: ToolContext) -> ToolOutput:
        server, name = self._where.server, self._where.name
        try:
            # Listing first also tells a server that is down, where nothing was sent, from one that dies mid-call.
            connection, listed = await self._connections.listing(context.tenant, server)
        except DittoError as error:
            raise ToolError(f"{error.message} The call was not sent.", code=error.code) from None
        if name not in listed or describe_tool(server, listed[name]) != self._recorded:
            raise ToolError(
                f"{server}:{name} has changed or gone since this task listed it, so the call was not sent. "
                "A new task will list it anew.",
                code="MCP_TOOL_CHANGED",
            )
        meta: Any = {"ditto/idempotency_key": context.idempotency_key}
        try:
            result = await connection.call(name, input, meta)
        except Exception as error:
            raise ToolError(
                f"{server}:{name} failed: {connection.explain(error)}.",
                kind=self._reported if connection.is_refusal(error) else "Io",
                code="MCP_TOOL_ERROR",
            ) from None
        output = await _output(result, context.artifacts)
        if result.is_error:
            reason = output.text_content() or "The tool gave no reason."
            raise ToolError(reason, kind=self._reported, code="MCP_TOOL_ERROR")
        if problems := _output_problems(result, listed[name].output_schema):
            raise ToolError(
                f"{server}:{name} ran, but its result does not fit its output schema: {'; '.join(problems)}.",
                kind="Io",
                code="MCP_TOOL_ERROR",
            )
        return output


def describe_tool(server: str, listed: "ListedTool") -> ToolSchema:
    """Name the tool `server__tool`, with a hash if providers would not take that name as it is."""
    name = f"{server}__{listed.name}"
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:55]}_{digest(name)[:8]}"
    return ToolSchema(
        tool=name, description=listed.description or listed.name, input_schema=listed.input_schema
    )


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _output_problems(result: "CallToolResult", schema: dict[str, Any] | None) -> list[str]:
    if schema is None:
        return []
    try:
        return Schema.of_mcp(schema).problems(result.structured_content)
    except ValueError as error:
        return [f"the schema is faulty at {error}"]


async def _output(result: "CallToolResult", artifacts: Artifacts) -> ToolOutput:
    parts = [await _part(block, artifacts) for block in result.content]
    data = result.structured_content
    if data is not None and not _is_repeated(data, [part for part in parts if isinstance(part, str)]):
        parts.append(json_text(data))
    if all(isinstance(part, str) for part in parts):
        return ToolOutput.text("\n".join(map(str, parts)))
    return ToolOutput.success(tuple(parts))


def _is_repeated(data: Any, texts: list[str]) -> bool:
    """Tell whether the text blocks hold all of the structured content."""
    if any(_spells(text, data) for text in texts):
        return True
    # The Python SDK wraps what is no object in `result`, and gives each item of a list a block.
    if not texts or not isinstance(data, dict) or data.keys() != {"result"}:
        return False
    value = data["result"]
    if isinstance(value, list) and len(value) == len(texts) and all(map(_spells, texts, value)):
        return True
    return any(_spells(text, value) for text in texts)


def _spells(text: str, value: Any) -> bool:
    try:
        return bool(text == value or json.loads(text) == value)
    except (ValueError, RecursionError):
        return False


async def _part(block: "ContentBlock", artifacts: Artifacts) -> Part:
    if block.type == "text":
        return block.text
    if block.type == "image" and block.mime_type in _SHOWN_IMAGES:
        return await artifacts.put(base64.b64decode(block.data), block.mime_type)
    if block.type == "resource_link":
        return f"[Resource {block.name}: {block.uri}]"
    if block.type == "resource" and isinstance(text := getattr(block.resource, "text", None), str):
        return text
    if block.type == "resource" and block.resource.mime_type in (*_SHOWN_IMAGES, "application/pdf"):
        return await artifacts.put(
            base64.b64decode(getattr(block.resource, "blob", "")), block.resource.mime_type
        )
    return f"[The result has {block.type} content that a model cannot be shown.]"
