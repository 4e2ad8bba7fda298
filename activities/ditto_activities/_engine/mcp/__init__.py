"""The tools of MCP servers, reached through the official SDK."""
