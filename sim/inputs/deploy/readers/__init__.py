"""Readers for each kind of deployment file. They add to the `Evidence`, and run nothing."""
