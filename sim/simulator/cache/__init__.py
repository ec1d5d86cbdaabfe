"""What the KV caches hold: the prefix tree, HBM and the tiers. Nothing here advances time."""
