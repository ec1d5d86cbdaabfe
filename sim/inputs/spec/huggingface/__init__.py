"""The reader of Hugging Face's `config.json`."""
