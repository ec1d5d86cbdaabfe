"""YAML and config.json in; frozen, validated objects out."""
