"""The worker's side of the engine: nodes, Context, effects, stores, models, MCP and operations."""
