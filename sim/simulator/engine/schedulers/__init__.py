"""What each step of a replica computes. An engine's profile names its scheduler."""
