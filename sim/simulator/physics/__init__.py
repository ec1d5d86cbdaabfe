"""The equations of the simulated machine: KV sizes, step times, memory and link routes."""
