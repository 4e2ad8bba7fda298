"""INTERACTION.ACT.MCP."""

import copy

from ditto_runtime import Catalog, DittoError, Stored, ToolSchema, digest
from ditto_runtime._internal import DiscoverRequest, Dispatched, InvokeRequest, McpTool, Step

from .._attempts import Attempt
from .._services import Services
from ..mcp._tool import describe_tool
from ..stores._memos import Memos
from ._prompt import PromptBuilder
from ._tool_call import act

_DISCOVERY_ATTEMPTS = 3


async def discover(services: Services, step: Step, request: DiscoverRequest) -> Stored[Catalog]:
    memos, name = Memos(services.stores.memory, step), f"discover/{step.path}/{digest(request.servers)[:32]}"
    record = await memos.get(name)
    if record is None:
        found: dict[str, tuple[ToolSchema, McpTool]] = {}
        for entry in request.servers:
            for schema, where in await _permitted(services, step, entry):
                if found.setdefault(schema.tool, (schema, where))[1] != where:
                    raise DittoError(
                        "DUPLICATE_NAME", f"Two MCP tools are named {schema.tool}. Rename a server."
                    )
        catalog = Catalog(
            tools=tuple(schema for schema, _ in found.values()),
            mcp={name: where for name, (_, where) in found.items()},
        )
        stored = await Stored[Catalog].put(services.stores.artifacts(step.tenant), catalog)
        record = await memos.put(name, stored.model_dump(mode="json"))
    return Stored[Catalog].model_validate(record.content)


async def invoke(services: Services, step: Step, request: InvokeRequest) -> Dispatched:
    catalog = Catalog.model_validate_json(await PromptBuilder(services, step.tenant).read(request.catalog))
    if request.call.name not in catalog.mcp:
        raise DittoError("INVALID_INPUT", f"The catalog has no MCP tool {request.call.name[:80]!r}.")
    remote = copy.copy(services)
    remote.tools = services.mcp_registry(catalog, request.call.name)
    await _hand_on_if_unable(services, catalog.mcp[request.call.name].server)
    return await act(remote, step, request)


async def _hand_on_if_unable(services: Services, server: str) -> None:
    """Another worker may have the SDK or the token that this one lacks."""
    try:
        await services.mcp.requirements(server)
    except DittoError as error:
        Attempt.current().hand_on(error.message)


async def _permitted(services: Services, step: Step, entry: str) -> list[tuple[ToolSchema, McpTool]]:
    """List the tools that `server` or `server:tool` stands for, as far as the operator permits them."""
    server, _, wanted = entry.partition(":")
    await _hand_on_if_unable(services, server)
    try:
        _, listed = await services.mcp.listing(step.tenant, server)
    except DittoError as error:
        passing = error.code == "MCP_UNAVAILABLE" and services.mcp.server(server).url is not None
        retryable = passing and Attempt.current().may_retry(_DISCOVERY_ATTEMPTS)
        raise DittoError(error.code, error.message, retryable=retryable) from None
    permitted = []
    for each in [tool for tool in listed.values() if wanted in ("", tool.name)]:
        schema, where = describe_tool(server, each), McpTool(server=server, name=each.name)
        registry = services.mcp_registry(Catalog(tools=(schema,), mcp={schema.tool: where}), schema.tool)
        for tool in registry.offered([schema.tool]):
            registry.schema(tool)  # A faulty schema fails now, not when the model calls the tool.
            permitted.append((schema, where))
    if not permitted:
        raise DittoError(
            "TOOL_NOT_FOUND",
            f"MCP server {server} has no tool {wanted[:80] + ' ' if wanted else ''}that this worker permits. "
            "Check the name, the server's `tools` setting and `allowed_tools`.",
        )
    return permitted
