"""The real vLLM with a fake model. Only the environment of `make conformance` can import this."""
