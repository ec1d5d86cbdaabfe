"""Export a scenario as the launch command of one policy.

If the scenario was imported, the result is the user's own command with the scenario's changes
applied. Three sets of commands take part in that merge:

- The user's commands are the ones that were imported.
- The baseline commands are the ones that kvworth generated for the scenario at that time.
- The generated commands, or targets, are the ones that kvworth generates for the scenario now.

Whatever differs between the baseline and the target is applied to the user's command.
"""

import json
import re
from dataclasses import asdict, dataclass
from typing import Any

from sim.errors import InputError, quoted, suggest
from sim.inputs.deploy.edit import diff_lines, merge_commands
from sim.inputs.deploy.evidence import CLOSING_COMMENT_START
from sim.inputs.deploy.flag_names import MODEL
from sim.inputs.deploy.generate import UNKNOWN_MODEL_NOTE, Commands, Generated, generate
from sim.inputs.deploy.invocation import ENGINE, PREFILL, SERVER, Invocation
from sim.inputs.deploy.launch import Extras
from sim.inputs.deploy.readers.commands import parse_invocation
from sim.inputs.deploy.routers import ROUTER_FILES
from sim.inputs.deploy.secrets import without_secrets
from sim.inputs.spec.deployed import Deployed
from sim.inputs.spec.policy import Policy
from sim.inputs.spec.scenario import Scenario

_NOT_A_RECOMMENDATION_NOTE = (
    "This is the scenario's own fleet. For the one that `run` or `plan` recommends, export the "
    "recommended.yaml among their files."
)
_DATA_PARALLEL_SIZE = "data-parallel-size"
_REQUIRED_VARIABLE = re.compile(r"\$\{(\w+):\?\}")  # matches ${NAME:?}


@dataclass
class ExportResult:
    policy: str
    command: str
    notes: list[str]  # what else the command needs, and which settings the product lacks
    changes: list[str] | None  # the lines of a diff against the imported command, if there is one
    files: dict[str, str]  # the contents of the engine's and the router's config files, by name

    @property
    def change_lines(self) -> list[str]:
        """Internal: `changes`, under a title."""
        if self.changes is None:
            return []
        if not self.changes:
            return ["This is your command, unchanged."]
        return ["Changes to your command:", *self.changes]

    @property
    def file_lines(self) -> list[str]:
        """Internal: `files`, each under a title."""
        return [f"Save this as {name}:\n{text.rstrip()}" for name, text in self.files.items()]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def export(scenario: Scenario, policy: str | None = None) -> ExportResult:
    """Return the command that starts one replica under a policy.

    The default policy is the first one that uses the scenario's tiers.
    """
    chosen_policy = _choose_policy(scenario, policy)
    deployed = scenario.deployed
    user_commands: Commands = {}
    baseline_commands: Commands = {}
    if deployed:
        # `modelled` holds the commands that kvworth generated when the scenario was imported.
        user_commands = _parse_commands(deployed.commands)
        baseline_commands = _parse_commands(deployed.modelled)

    generated = generate(scenario, chosen_policy, user_commands, baseline_commands)
    commands = generated.commands
    extras = generated.extras
    changes = None
    if deployed and _is_same_engine(user_commands, commands):
        commands = _merge_into_user_commands(user_commands, baseline_commands, generated)
        _adapt_extras_to_user_commands(commands, baseline_commands, generated, deployed)
        changes = _list_changes(user_commands, commands, scenario, deployed)
    elif user_commands:
        extras.notes.append(
            "This is another engine, so nothing of the imported command is kept, not even its API "
            "key."
        )

    script = _write_script(commands, extras)
    required_variables = dict.fromkeys(_REQUIRED_VARIABLE.findall(script))
    if required_variables:
        names = ", ".join(required_variables)
        extras.notes.append(f"The command starts only if these variables are set: {names}.")
    if len(scenario.policies) > 1:  # a recommended.yaml has only one policy
        extras.notes.append(_NOT_A_RECOMMENDATION_NOTE)
    distinct_notes = list(dict.fromkeys(extras.notes))
    return ExportResult(chosen_policy.name, script, distinct_notes, changes, extras.files)


def _choose_policy(scenario: Scenario, name: str | None) -> Policy:
    if name is None:
        return max(scenario.policies, key=lambda policy: _preference(policy, scenario))
    names = [policy.name for policy in scenario.policies]
    if name not in names:
        raise InputError(
            f"policy: the scenario has none named {quoted(name)}; {suggest(name, names)}"
        )
    return scenario.policy_named(name)


def _preference(policy: Policy, scenario: Scenario) -> tuple[bool, bool, bool]:
    """Rank a policy as the default to export. Earlier criteria matter more."""
    uses_scenario_cache = policy.cache is None
    loads_from_tiers = policy.loads and bool(scenario.cache_of(policy).tiers)
    return uses_scenario_cache, loads_from_tiers, policy.caches


def _parse_commands(texts: dict[Any, str]) -> Commands:
    """Parse stored commands. Secrets are removed again, since the user may have put one back."""
    commands = {}
    for process, text in texts.items():
        command = parse_invocation(text, "deployed")
        commands[process] = without_secrets(command).command
    return commands


def _is_same_engine(user_commands: Commands, commands: Commands) -> bool:
    return ENGINE in user_commands and user_commands[ENGINE].product == commands[ENGINE].product


def _merge_into_user_commands(
    user_commands: Commands, baseline_commands: Commands, generated: Generated
) -> Commands:
    """Return each generated command, merged into the user's command for that process if any."""
    merged = {}
    for process, target in generated.commands.items():
        origin = process
        if process == PREFILL and PREFILL not in user_commands:
            origin = ENGINE  # a new prefill pool starts from the user's engine command

        if origin in user_commands and origin in baseline_commands:
            command = merge_commands(
                user_commands[origin], baseline_commands[origin], target, generated.extras.notes
            )
            _reconcile_data_parallel_size(command, target, process, generated.extras)
            merged[process] = command
        elif process == SERVER and target == baseline_commands.get(SERVER):
            continue  # the user did not import the cache server's command, and it needs no change
        else:
            merged[process] = target
    return merged


def _reconcile_data_parallel_size(
    command: Invocation, target: Invocation, process: str, extras: Extras
) -> None:
    """Handle a command whose --data-parallel-size starts several whole replicas.

    The flag stays if the fleet is a multiple of that size, and is removed from `command` otherwise.
    With a size of 2, a fleet of 6 replicas becomes 3 such commands, and a fleet of 5 loses the
    flag.
    """
    size_text = command.value(_DATA_PARALLEL_SIZE) or ""
    if not size_text.isdecimal() or int(size_text) < 2:
        return
    if target.flags_named(_DATA_PARALLEL_SIZE) or command.flags_named("enable-dp-attention"):
        return  # the flag splits attention within one replica

    key = "serving.prefill.replicas" if process == PREFILL else "serving.replicas"
    replicas = extras.comment_keys.get(key, 1)
    replicas_per_command = int(size_text)
    if replicas % replicas_per_command == 0:
        # `import` multiplies the closing comment's count by the size, so the count is of commands.
        extras.comment_keys[key] = replicas // replicas_per_command
        extras.notes.append(f"The command starts {size_text} replicas.")
    else:
        command.flags = [flag for flag in command.flags if flag.name != _DATA_PARALLEL_SIZE]


def _adapt_extras_to_user_commands(
    commands: Commands, baseline_commands: Commands, generated: Generated, deployed: Deployed
) -> None:
    """Drop the notes and files that the user's deployment already covers, and add its own notes."""
    extras = generated.extras
    if baseline_commands[ENGINE].value(MODEL) == generated.commands[ENGINE].value(MODEL):
        extras.notes = [note for note in extras.notes if note != UNKNOWN_MODEL_NOTE]

    _drop_files_that_user_has(commands, extras, deployed)
    if deployed.left_out:
        names = ", ".join(deployed.left_out)
        extras.notes.append(f"Set these variables as before, since they may be secret: {names}.")


def _drop_files_that_user_has(commands: Commands, extras: Extras, deployed: Deployed) -> None:
    """Drop each generated file that has not changed since the import.

    A changed file is dropped too if the user keeps those settings in a file of their own. A note
    then lists the changes to make there.
    """
    for name, text in list(extras.files.items()):
        imported_text = deployed.files.get(name)
        if text == imported_text:
            del extras.files[name]
            if name in ROUTER_FILES:
                extras.notes = [note for note in extras.notes if name not in note]
        elif imported_text is not None and _user_has_own_file(name, commands):
            del extras.files[name]
            extras.notes.append(_describe_file_changes(imported_text, text))


def _user_has_own_file(generated_name: str, commands: Commands) -> bool:
    """Return whether the commands name a settings file of the user's instead of a generated one."""
    if generated_name in ROUTER_FILES:
        return False
    return not any(generated_name in command.text for command in commands.values())


def _describe_file_changes(old_json: str, new_json: str) -> str:
    old = _flatten(json.loads(old_json))
    new = _flatten(json.loads(new_json))
    changed_keys = [key for key in old | new if old.get(key) != new.get(key)]
    changes = ", ".join(f"{key}: {json.dumps(new.get(key))}" for key in changed_keys)
    return f"In your file of settings, set {changes}."


def _flatten(settings: dict[str, Any]) -> dict[str, Any]:
    """Turn one level of nesting into dotted keys, which follow the top-level keys."""
    top_level = {}
    nested = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            for inner_key, inner_value in value.items():
                nested[f"{key}.{inner_key}"] = inner_value
        else:
            top_level[key] = value
    return top_level | nested


def _list_changes(
    user_commands: Commands, commands: Commands, scenario: Scenario, deployed: Deployed
) -> list[str]:
    changes = []
    for process in user_commands | commands:
        changes += diff_lines(user_commands.get(process), commands.get(process))
    replicas = scenario.serving.fleet_replicas
    if replicas != deployed.replicas:
        changes += [f"- replicas: {deployed.replicas}", f"+ replicas: {replicas}"]
    return changes


def _write_script(commands: Commands, extras: Extras) -> str:
    lines = []
    if SERVER in commands:
        lines.append(f"{commands[SERVER].text} &")
    if PREFILL in commands:
        lines.append("# On each replica that prefills:")
        lines.append(commands[PREFILL].text)
        lines.append("# On each replica that decodes:")
    lines.append(commands[ENGINE].text)
    if extras.comment_keys:
        keys = " ".join(f"{key}={value}" for key, value in extras.comment_keys.items())
        lines.append(f"{CLOSING_COMMENT_START} {keys}")
    return "\n".join(lines)
