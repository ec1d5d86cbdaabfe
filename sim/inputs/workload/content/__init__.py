"""Synthetic workload generators: shared prefix, batch, RAG, chat and agent."""
