"""Change values in YAML text while keeping its comments, quotes and layout."""

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from sim.errors import InputError, KeyPath
from sim.inputs.files.yaml_reader import normal_key, parse_yaml, tidied

_MAX_LINE_WIDTH = 4096  # so wide that no line gets wrapped


def update_yaml(text: str, old_data: dict[str, Any], new_data: dict[str, Any]) -> str | None:
    """Edit `text`, which parses as `old_data`, so that it parses as `new_data`.

    Return None if that is not possible. For example, a value under a YAML anchor cannot be changed
    without changing its aliases too.
    """
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = _MAX_LINE_WIDTH
    yaml.indent(mapping=2, sequence=4, offset=2)

    output = io.StringIO()
    try:
        root = yaml.load(tidied(text))
        yaml.dump(_update_node(root, old_data, new_data, path=()), output)
        new_text = output.getvalue()
        parsed_data, _ = parse_yaml(new_text, "scenario")
    except (YAMLError, InputError, KeyError):
        return None
    if parsed_data != new_data:
        return None
    return new_text


def _update_node(node: Any, old: Any, new: Any, path: KeyPath) -> Any:
    """Return the ruamel node for the value `old`, changed only where `new` differs from `old`."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index in range(len(old)):
            node[index] = _update_node(node[index], old[index], new[index], (*path, index))
        return node

    if isinstance(old, dict) and isinstance(new, dict):
        # The data's keys are normalized, while the text may spell them in capitals, for example.
        spellings = {normal_key(str(key), path): key for key in node}
        for key in old.keys() - new.keys():
            del node[spellings[key]]
        for key, value in new.items():
            if key not in old:
                node[key] = value
            elif value != old[key]:
                spelling = spellings[key]
                node[spelling] = _update_node(node[spelling], old[key], value, (*path, key))
        return node

    return node if old == new else new
