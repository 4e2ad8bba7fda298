"""INTERACTION.ACT.MCP."""

import asyncio
import copy
import logging

from ditto_runtime import Catalog, DittoError, Stored, ToolSchema, digest
from ditto_runtime._internal import Dispatched, McpTool, Step, escaped, nodes

from .._attempts import Attempt
from .._services import Services
from ..mcp._faults import fault_of
from ..mcp._tool import describe_tool
from ..stores._memos import Memos
from ._derived_calls import act
from ._prompt import PromptBuilder

_DISCOVERY_ATTEMPTS = 3

_log = logging.getLogger("ditto.mcp")


async def discover(services: Services, step: Step, request: nodes.DiscoverRequest) -> Stored[Catalog]:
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


async def invoke(services: Services, step: Step, request: nodes.InvokeRequest) -> Dispatched:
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
    permitted, faults = [], []
    for each in [tool for tool in listed.values() if wanted in ("", tool.name)]:
        schema, where = describe_tool(server, each), McpTool(server=server, name=each.name)
        registry = services.mcp_registry(Catalog(tools=(schema,), mcp={schema.tool: where}), schema.tool)
        if not registry.offered([schema.tool]):
            continue
        # Checking a schema takes milliseconds, and a server may have a thousand.
        if fault := await asyncio.to_thread(fault_of, each):
            faults.append(escaped(f"MCP tool {server}:{each.name[:80]} is faulty ({fault[:400]})"))
            _log.warning("%s, and is left out.", faults[-1])
        else:
            permitted.append((schema, where))
    if faults and not permitted:
        raise DittoError("INVALID_TOOL", f"{faults[0]}, and no other is left to offer.")
    if not permitted:
        raise DittoError(
            "TOOL_NOT_FOUND",
            f"MCP server {server} has no tool {wanted[:80] + ' ' if wanted else ''}that this worker permits. "
            "Check the name, the server's `tools` setting and `allowed_tools`.",
        )
    return permitted
