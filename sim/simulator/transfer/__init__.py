"""Moving KV: the links, the connector, and everything below HBM."""
