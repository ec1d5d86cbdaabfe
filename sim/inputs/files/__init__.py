"""Read input files safely: as text, as YAML, or as rows of CSV and JSON."""
