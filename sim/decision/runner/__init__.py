"""The one runner, its store of finished runs, and the one search."""
