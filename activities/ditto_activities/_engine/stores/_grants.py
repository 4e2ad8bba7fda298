"""Grants: answers to asks that were meant to last."""

from typing import Any, Literal, Self

from pydantic import JsonValue

from ditto_runtime import Tool, Value
from ditto_runtime._internal import canonical_json, fnv_digest

from ._database import Database


class Grant(Value):
    """A standing answer for one tool. `scope` is `"this_tool"` or `{"this_call": {"args": ...}}`."""

    id: str
    tool: str
    verdict: Literal["Allow", "Deny"]
    scope: Literal["this_tool"] | dict[Literal["this_call"], dict[Literal["args"], JsonValue]]
    pinned_descriptor: str | None = None
    pinned_sha256: str | None = None
    created_at_ms: int
    note: str | None = None
    pinned_arguments: str | None = None
    """The SHA-256 of what the gates and validators made of the call when a person allowed it."""

    @classmethod
    def of(
        cls,
        tool: Tool | str,
        verdict: Literal["Allow", "Deny"],
        scope: Any,
        created_at_ms: int,
        note: str | None = None,
    ) -> Self:
        """Make a grant with its ID. Given a tool and not just its name, pin it to the tool's descriptor."""
        pinned = None if isinstance(tool, str) else tool
        named = {"tool": pinned.name if pinned else tool, "verdict": verdict, "scope": scope}
        pins = pinned and {
            "pinned_descriptor": pinned.descriptor_digest(),
            "pinned_sha256": pinned._descriptor_sha256(),
        }
        return cls.model_validate(
            {"id": fnv_digest(named), **named, **(pins or {}), "created_at_ms": created_at_ms, "note": note}
        )

    def covers(self, tool: str, arguments: JsonValue) -> bool:
        """Test the name and the scope, but not the pins."""
        if self.tool != tool or self.scope == "this_tool":
            return self.tool == tool
        return canonical_json(self.scope) == canonical_json({"this_call": {"args": arguments}})

    def fits(self, tool: Tool) -> bool:
        """Test that the tool is still the one that was answered for."""
        return self.pinned_descriptor in (None, tool.descriptor_digest()) and self.pinned_sha256 in (
            None,
            tool._descriptor_sha256(),
        )


class Grants:
    """One tenant's grants."""

    def __init__(self, database: Database, tenant: str) -> None:
        self._database = database
        self._tenant = tenant

    async def load(self, tool: str | None = None) -> list[Grant]:
        """List the grants, or one tool's, in the order in which they were first saved."""
        only, values = ("", []) if tool is None else ("AND tool = ?", [tool])
        rows = await self._database.fetch(
            f"SELECT body FROM grants WHERE tenant = ? {only} ORDER BY position, id",
            [self._tenant, *values],
        )
        return [Grant.model_validate_json(body) for (body,) in rows]

    async def save(self, grant: Grant) -> Grant:
        """Replace the grant with the same ID, or append."""
        await self._database.fetch(
            "INSERT INTO grants (tenant, id, position, tool, body) "
            "VALUES (?, ?, (SELECT COALESCE(MAX(position), 0) + 1 FROM grants WHERE tenant = ?), ?, ?) "
            "ON CONFLICT (tenant, id) DO UPDATE SET tool = excluded.tool, body = excluded.body",
            [self._tenant, grant.id, self._tenant, grant.tool, grant.model_dump_json()],
        )
        return grant

    async def revoke(self, id: str) -> Grant | None:
        """Remove a grant and return it."""
        rows = await self._database.fetch(
            "DELETE FROM grants WHERE tenant = ? AND id = ? RETURNING body", [self._tenant, id]
        )
        return Grant.model_validate_json(rows[0][0]) if rows else None

    async def clear(self) -> int:
        """Remove every grant and return how many there were."""
        return len(
            await self._database.fetch("DELETE FROM grants WHERE tenant = ? RETURNING id", [self._tenant])
        )
