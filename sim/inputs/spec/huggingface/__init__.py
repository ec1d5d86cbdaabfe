"""Turn a Hugging Face `config.json` into the keys of a model spec."""
