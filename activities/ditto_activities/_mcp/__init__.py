"""MCP servers' tools, through the official SDK."""
def mcp_registry(*a): raise NotImplementedError
