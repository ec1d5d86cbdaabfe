"""Every sentence of an answer. It puts findings into words, and runs nothing."""
