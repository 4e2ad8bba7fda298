"""Writes the turns that a conversation has accepted to Memory."""

from ditto_activities._engine._services import Services
from ditto_runtime import ToolContext, tool
from ditto_workflows.conversation._internal import JOURNAL, Entries


# The keys are write-once, so a repeat changes nothing and needs no receipt.
@tool(JOURNAL, effect="read", controller_only=True, fresh=True)
async def write_journal(entries: Entries, context: ToolContext) -> int:
    return len(await Services.of(context).stores.memory.write(context.tenant, entries.drafts))
