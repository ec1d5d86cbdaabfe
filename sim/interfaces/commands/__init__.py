"""One thin module for each command that simulates."""
