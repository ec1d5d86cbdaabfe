"""vLLM and its connectors."""
