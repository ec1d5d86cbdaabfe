"""Change the user's own command only where the scenario has changed since it was imported.

This is a three-way merge, as in git:

- `user` is the command that the user imported.
- `baseline` is the command that kvworth generated for the scenario when it was imported.
- `target` is the command that kvworth generates for the scenario now.

Whatever differs between `baseline` and `target` is applied to `user`. For example:

    user      -tp 2 --port 9000
    baseline  --tensor-parallel-size 2
    target    --tensor-parallel-size 4
    merged    -tp 4 --port 9000
"""

from dataclasses import replace
from typing import Any

from sim.inputs.deploy.evidence import SIMPLE_OFFLOAD_VARIABLE
from sim.inputs.deploy.flag_names import KV_TRANSFER_CONFIG, MODEL
from sim.inputs.deploy.flags import Flag, compact_json, parse_json_object
from sim.inputs.deploy.invocation import Invocation

# A setting is the value of an environment variable, or all occurrences of one flag.
Setting = str | list[Flag]

_OFFLOADING_SETTINGS = (
    KV_TRANSFER_CONFIG,
    "kv-offloading-size",
    "kv-offloading-backend",
    SIMPLE_OFFLOAD_VARIABLE,
)
# When a flag or JSON key changes, the other ways of setting the same thing are removed.
_SUPERSEDES = {
    KV_TRANSFER_CONFIG: _OFFLOADING_SETTINGS,
    "kv-offloading-size": _OFFLOADING_SETTINGS,
    "tensor-parallel-size": ("CUDA_VISIBLE_DEVICES",),
    "hicache-size": ("hicache-ratio",),
    "kv-cache-memory-bytes": ("num-gpu-blocks-override",),
    "attn-dp-size": ("enable-dp-attention", "data-parallel-size"),
    "cpu_bytes_to_use": ("num_cpu_blocks",),
    "blocks_per_chunk": ("block_size",),
}
# When one of these settings is removed, so is every setting that starts with its prefix.
_DEPENDENT_PREFIXES = {
    "LMCACHE_MAX_LOCAL_CPU_SIZE": "LMCACHE_",
    "enable-hierarchical-cache": "hicache-",
}
_PREFIX_CACHING_FLAGS = ("enable-prefix-caching", "disable-radix-cache")
# JSON objects that differ in one of these keys describe different things, and are not merged.
_IDENTITY_KEYS = ("kv_connector", "type", "root_dir", "base_path")
_CONFIG_FILE_SETTINGS = ("config", "LMCACHE_CONFIG_FILE")


def merge_commands(
    user: Invocation, baseline: Invocation, target: Invocation, notes: list[str]
) -> Invocation:
    """Return the merged command, and add to `notes` what the user must change by hand."""
    user_settings = _settings_by_name(user)
    baseline_settings = _settings_by_name(baseline)
    target_settings = _settings_by_name(target)
    changed_names = _changed_names(user, baseline_settings, target_settings)

    command = replace(user, flags=list(user.flags), variables=dict(user.variables))
    for name in changed_names:
        for obsolete_name in _obsolete_names(name, user_settings, target_settings):
            _replace_setting(command, obsolete_name, setting=None)
        setting = _merge_setting(
            user_settings.get(name), baseline_settings.get(name), target_settings.get(name)
        )
        _replace_setting(command, name, setting)

    # A removed setting that was not in the user's command must be in the user's config file.
    removed_names = [name for name in changed_names if name not in target_settings]
    names_in_file = [name for name in removed_names if name not in user_settings]
    file_setting = _config_file_setting(command)
    if names_in_file and file_setting:
        names = ", ".join(names_in_file)
        notes.append(f"Remove these from the file that {file_setting} names: {names}.")
    return command


def diff_lines(old: Invocation | None, new: Invocation | None) -> list[str]:
    """Return the variables and flags that were removed or added, as the lines of a diff."""
    if old is None:
        return [f"+ {new.text}"] if new else []
    if new is None:
        return [f"- {old.text}"]
    old_parts = old.assignments + old.arguments
    new_parts = new.assignments + new.arguments
    removed = [f"- {part}" for part in old_parts if part not in new_parts]
    added = [f"+ {part}" for part in new_parts if part not in old_parts]
    return removed + added


def _settings_by_name(command: Invocation) -> dict[str, Setting]:
    settings: dict[str, Setting] = {}
    for flag in command.flags:
        settings[flag.name] = command.flags_named(flag.name)
    settings.update(command.variables)
    return settings


def _changed_names(
    user: Invocation, baseline: dict[str, Setting], target: dict[str, Setting]
) -> list[str]:
    """Return the names of the settings to rewrite in the user's command."""
    names = [name for name in baseline | target if baseline.get(name) != target.get(name)]

    # The target has --max-model-len only if the context may not fit. Otherwise the user's can stay.
    if "max-model-len" in names and "max-model-len" not in target:
        names.remove("max-model-len")

    # If the user gave no --quantization flag, the user's checkpoint is itself quantized. Another
    # type of weights then needs another checkpoint, so the target's model replaces the user's.
    checkpoint_is_quantized = "quantization" in baseline and not user.flags_named("quantization")
    if "quantization" in names and checkpoint_is_quantized:
        names.append(MODEL)

    # With a tier, `import` models prefix caching as on, even if the user's command turns it off.
    # So once anything changes, a flag that turns caching off stays only if the target has it.
    if names:
        for name in _PREFIX_CACHING_FLAGS:
            if _turns_caching_off(user, name) and name not in target:
                names.append(name)
    return names


def _turns_caching_off(command: Invocation, name: str) -> bool:
    spellings = [flag.spelling for flag in command.flags_named(name)]
    return any(spelling.startswith(("--no", "--disable")) for spelling in spellings)


def _obsolete_names(
    changed_name: str, user: dict[str, Setting], target: dict[str, Setting]
) -> list[str]:
    """Return the other settings that must go when the setting `changed_name` changes."""
    superseded = _SUPERSEDES.get(changed_name, ())
    names = [name for name in superseded if name != changed_name and name not in target]
    if changed_name in _DEPENDENT_PREFIXES and changed_name not in target:
        prefix = _DEPENDENT_PREFIXES[changed_name]
        names += [name for name in user if name.startswith(prefix)]
    return names


def _config_file_setting(command: Invocation) -> str | None:
    settings = _settings_by_name(command)
    for name in _CONFIG_FILE_SETTINGS:
        if name in settings:
            return name
    return None


def _replace_setting(command: Invocation, name: str, setting: Setting | None) -> None:
    """Replace a setting where it stands, or append it if it is new. None removes the setting.

    A string is the value of an environment variable, and a list holds flags.
    """
    if isinstance(setting, str):
        command.variables[name] = setting
        return
    command.variables.pop(name, None)
    flag_names = [flag.name for flag in command.flags]
    position = flag_names.index(name) if name in flag_names else len(flag_names)
    command.flags = [flag for flag in command.flags if flag.name != name]
    if setting:
        command.flags[position:position] = setting


def _merge_setting(user: Any, baseline: Any, target: Setting | None) -> Setting | None:
    """Return the new value of one changed setting, given its three versions.

    Each version is a `Setting`, or None if that command lacks the setting.
    """
    # A variable, a removed setting, or a flag that the user never wrote has nothing to merge.
    if not isinstance(target, list) or not user:
        return target

    # Flags that hold JSON are merged key by key, so that the user's other keys survive.
    user_objects = _json_objects(user)
    baseline_objects = _json_objects(baseline or [])
    target_objects = _json_objects(target)
    all_hold_json = None not in (user_objects, baseline_objects, target_objects)
    if all_hold_json:
        merged_objects = _merge_json(user_objects, baseline_objects, target_objects)
        return [target[0]._replace(values=(compact_json(merged),)) for merged in merged_objects]

    # Any other flag takes the target's values, under the user's spelling where that is possible.
    user_flag = user[-1]
    if user_flag.values and target[0].values and user_flag.json_key is None:
        return [user_flag._replace(values=flag.values) for flag in target]
    return target


def _json_objects(flags: list[Flag]) -> list[dict[str, Any]] | None:
    """Return the JSON object that each flag holds, or None if any flag holds something else."""
    json_objects = []
    for flag in flags:
        if not flag.values or flag.json_key is not None:
            return None
        json_object = parse_json_object(flag.values[0])
        if json_object is None:
            return None
        json_objects.append(json_object)
    return json_objects


def _merge_json(user: Any, baseline: Any, target: Any) -> Any:
    """Merge three versions of a JSON value. If their shapes do not match, `target` wins."""
    if baseline == target:
        return user
    versions = (user, baseline, target)
    are_lists = all(isinstance(version, list) for version in versions)
    if are_lists and len(user) == len(baseline):
        return _merge_lists(user, baseline, target)
    are_objects = all(isinstance(version, dict) for version in versions)
    if are_objects and _identity(baseline) == _identity(target):
        return _merge_objects(user, baseline, target)
    return target


def _merge_lists(user: list[Any], baseline: list[Any], target: list[Any]) -> list[Any]:
    """Merge lists, matching user to baseline by position, and baseline to target by identity.

    The result has the target's items, in the target's order. If a baseline of [Nixl, LMCache]
    becomes [LMCache], then the user's second connector is kept, with its own extra keys.
    """
    earlier_items = {}
    for user_item, baseline_item in zip(user, baseline, strict=True):
        earlier_items[compact_json(_identity(baseline_item))] = (user_item, baseline_item)
    merged = []
    for target_item in target:
        identity = compact_json(_identity(target_item))
        user_item, baseline_item = earlier_items.get(identity, (None, None))
        merged.append(_merge_json(user_item, baseline_item, target_item))
    return merged


def _merge_objects(
    user: dict[str, Any], baseline: dict[str, Any], target: dict[str, Any]
) -> dict[str, Any]:
    merged = dict(user)
    for key in baseline | target:
        if baseline.get(key) == target.get(key):
            continue
        for superseded_key in _SUPERSEDES.get(key, ()):
            merged.pop(superseded_key, None)
        merged[key] = _merge_json(user.get(key), baseline.get(key), target.get(key))

    # A key that the target dropped is None by now. A null that only the user wrote stays.
    dropped_keys = {key for key, value in merged.items() if value is None and key in baseline}
    return {key: value for key, value in merged.items() if key not in dropped_keys}


def _identity(value: Any) -> list[Any]:
    """Return what a JSON value describes, such as which connector or which folder."""
    if isinstance(value, dict):
        return [value.get(key) for key in _IDENTITY_KEYS]
    return [value]
