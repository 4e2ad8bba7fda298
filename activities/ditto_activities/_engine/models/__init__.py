"""Model providers over httpx: OpenAI-compatible servers and Anthropic."""
