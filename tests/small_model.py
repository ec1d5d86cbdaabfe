"""A small Hugging Face config with round numbers, and a short way to size a model."""

import json

import sim

LAYERS = 12
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": LAYERS,
    "hidden_size": 512,
    "num_attention_heads": 8,
    "num_key_value_heads": 2,
    "intermediate_size": 1024,
    "vocab_size": 1000,
}
# The KV of one token in one layer: (key + value) x 2 KV heads x 64 dimensions x 2 B.
ENTRY_BYTES = 2 * 2 * 64 * 2

CONTEXT_TOKENS = 100_000


def write_config(folder, **changes):
    """Write the small model's config.json, with `changes`, and return the folder."""
    (folder / "config.json").write_text(json.dumps(CONFIG | changes))
    return folder


def size(model, tokens=CONTEXT_TOKENS, **options):
    """Return the figures of `kvworth size` for one model."""
    return sim.size(model, tokens=tokens, **options).models[0]
