"""The prefix index, tiers and eviction. Nothing here has a clock."""
