"""LMCache, inside the engine or as a server."""
