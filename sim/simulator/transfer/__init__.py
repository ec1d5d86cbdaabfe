"""KV transfers: the KV connector, the cache tiers below HBM, and the links between them.

Start at `connector.py`. A *load* brings KV into HBM, and a *store* writes KV to a tier.
Sizes are *raw* bytes, before compression and replication, unless they are said to be as stored.
"""
