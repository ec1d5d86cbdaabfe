"""One run of one fleet, from its requests to its metrics."""
