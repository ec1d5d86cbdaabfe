"""Bytes to text, YAML and rows."""
