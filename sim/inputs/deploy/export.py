"""The launch command of one policy.

Where a command was imported, it is that one with the scenario's changes.
"""

import json
import re
from dataclasses import asdict, dataclass
from typing import Any

from sim.errors import InputError, quoted, suggest
from sim.inputs.deploy.edit import differences, edited
from sim.inputs.deploy.evidence import BESIDE
from sim.inputs.deploy.flags import MODEL
from sim.inputs.deploy.generate import Commands, Generated, generate
from sim.inputs.deploy.invocation import Invocation
from sim.inputs.deploy.launch import ENGINE, PREFILL, SERVER, Remarks
from sim.inputs.deploy.readers.commands import invocation_in
from sim.inputs.deploy.routers import ROUTER_FILES
from sim.inputs.deploy.secrets import without_secrets
from sim.inputs.spec.deployed import Deployed
from sim.inputs.spec.policy import Policy
from sim.inputs.spec.scenario import Scenario

_AS_WRITTEN = (
    "This is the scenario's own fleet. For the one that `run` or `plan` recommends, export the "
    "recommended.yaml among their files."
)
_COPIES = "data-parallel-size"
_REQUIRED_VARIABLE = re.compile(r"\$\{(\w+):\?\}")


@dataclass
class ExportResult:
    policy: str
    command: str
    notes: list[str]  # what else it needs to start, and what has no counterpart in the product
    changes: list[str] | None  # the lines of a diff against the imported command, if there is one
    files: dict[str, str]  # by their names: those that the command names, and the router's

    @property
    def change_lines(self) -> list[str]:
        """Internal: `changes`, under a title."""
        if self.changes is None:
            return []
        return (
            ["Changes to your command:", *self.changes]
            if self.changes
            else ["This is your command, unchanged."]
        )

    @property
    def file_lines(self) -> list[str]:
        """Internal: `files`, each under a title."""
        return [f"Save this as {name}:\n{text.rstrip()}" for name, text in self.files.items()]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def export(scenario: Scenario, policy: str | None = None) -> ExportResult:
    """The command that starts one replica under a policy: by default, the first that has the
    scenario's tiers.
    """
    chosen, deployed = _policy(scenario, policy), scenario.deployed
    own, before = (_parsed(deployed.commands), _parsed(deployed.modelled)) if deployed else ({}, {})
    made = generate(scenario, chosen, own, before)
    commands, remarks, changes = made.commands, made.remarks, None
    if deployed and ENGINE in own and own[ENGINE].product == commands[ENGINE].product:
        commands = _edited(made, own, before, deployed)
        changes = [
            line
            for process in own | commands
            for line in differences(own.get(process), commands.get(process))
        ]
        if (replicas := scenario.serving.fleet_replicas) != deployed.replicas:
            changes += [f"- replicas: {deployed.replicas}", f"+ replicas: {replicas}"]
    elif own:
        remarks.notes.append(
            "This is another engine, so nothing of the imported command is kept, not even its API "
            "key."
        )
    script = _script(commands, remarks)
    if required := dict.fromkeys(_REQUIRED_VARIABLE.findall(script)):
        remarks.notes.append(
            f"The command starts only if these variables are set: {', '.join(required)}."
        )
    if len(scenario.policies) > 1:  # a recommendation has one
        remarks.notes.append(_AS_WRITTEN)
    notes = list(dict.fromkeys(remarks.notes))
    return ExportResult(chosen.name, script, notes, changes, remarks.files)


def _policy(scenario: Scenario, name: str | None) -> Policy:
    if name is None:
        return max(
            scenario.policies,
            key=lambda p: (p.cache is None, p.loads and bool(scenario.cache_of(p).tiers), p.caches),
        )
    names = [policy.name for policy in scenario.policies]
    if name not in names:
        raise InputError(
            f"policy: the scenario has none named {quoted(name)}; {suggest(name, names)}"
        )
    return scenario.policy_named(name)


def _parsed(texts: dict[Any, str]) -> dict[str, Invocation]:
    """Secrets are taken out again, since the user may have put one back."""
    return {
        process: without_secrets(invocation_in(text, "deployed"))[0]
        for process, text in texts.items()
    }


def _edited(
    made: Generated, own: Commands, before: Commands, deployed: Deployed
) -> dict[str, Invocation]:
    remarks, commands = made.remarks, {}
    for process, after in made.commands.items():
        # A new pool starts from the engine's.
        source = process if process in own or process == SERVER else ENGINE
        if source in own and source in before:
            commands[process] = edited(own[source], before[source], after, remarks.notes)
            _count_copies(commands[process], after, process, remarks)
        elif process != SERVER or after != before.get(SERVER):
            commands[process] = after
    if before[ENGINE].value(MODEL) == made.commands[ENGINE].value(MODEL):
        remarks.notes = [
            note for note in remarks.notes if not note.startswith("The model is not in the catalog")
        ]
    _keep_own_files(commands, remarks, deployed)
    if deployed.left_out:
        remarks.notes.append(
            "Set these variables as before, since they may be secret: "
            f"{', '.join(deployed.left_out)}."
        )
    return commands


def _count_copies(
    command: Invocation, modelled: Invocation, process: str, remarks: Remarks
) -> None:
    """One command may start several whole replicas.

    It still does, if the fleet is a multiple of those.
    """
    copies = command.value(_COPIES) or ""
    if (
        not copies.isdecimal()
        or int(copies) < 2
        or modelled.named(_COPIES)
        or command.named("enable-dp-attention")
    ):
        return
    key = "serving.prefill.replicas" if process == PREFILL else "serving.replicas"
    commands, rest = divmod(remarks.beside.get(key, 1), int(copies))
    if rest:
        command.flags = [flag for flag in command.flags if flag.name != _COPIES]
    else:
        remarks.beside[key] = commands
        remarks.notes.append(f"The command starts {copies} replicas.")


def _keep_own_files(commands: Commands, remarks: Remarks, deployed: Deployed) -> None:
    """Where the user's command still names a file of its own, say what to change in that."""
    for name, text in list(remarks.files.items()):
        if text == deployed.files.get(name):
            del remarks.files[name]
            remarks.notes = [note for note in remarks.notes if not _is_on_router_file(note, name)]
        elif name in ROUTER_FILES:
            continue
        elif name in deployed.files and not any(
            name in command.text for command in commands.values()
        ):
            old, new = (
                _flat(json.loads(each)) for each in (deployed.files[name], remarks.files.pop(name))
            )
            changes = [
                f"{key}: {json.dumps(new.get(key))}"
                for key in old | new
                if old.get(key) != new.get(key)
            ]
            remarks.notes.append(f"In your file of settings, set {', '.join(changes)}.")


def _is_on_router_file(note: str, name: str) -> bool:
    return name in ROUTER_FILES and name in note


def _flat(data: dict[str, Any]) -> dict[str, Any]:
    inner = {
        f"{key}.{k}": v
        for key, value in data.items()
        if isinstance(value, dict)
        for k, v in value.items()
    }
    return {key: value for key, value in data.items() if not isinstance(value, dict)} | inner


def _script(commands: Commands, remarks: Remarks) -> str:
    lines = [f"{commands[SERVER].text} &"] if SERVER in commands else []
    if PREFILL in commands:
        lines += [
            "# On each replica that prefills:",
            commands[PREFILL].text,
            "# On each replica that decodes:",
        ]
    lines.append(commands[ENGINE].text)
    if remarks.beside:
        lines.append(
            f"{BESIDE} {' '.join(f'{key}={value}' for key, value in remarks.beside.items())}"
        )
    return "\n".join(lines)
