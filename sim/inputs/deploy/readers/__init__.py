"""The readers of a deployment's files. Each adds to the evidence, and none runs anything."""
