"""The rules for routing, eviction, autoscaling, and loading or recomputing a prefix.

A rule only decides. It never changes a cache.
"""
