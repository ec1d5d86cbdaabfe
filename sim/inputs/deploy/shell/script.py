"""Follow a shell script's statements, and collect the external commands that it would run.

This module handles commands, functions and built-ins. `assignments.py` handles variables, and
`control_flow.py` handles branches and loops. Node types are those of tree-sitter's bash grammar.

Nothing is really run, so an exit status may be a guess, such as `LIKELY_SUCCESS`. A "doubt" is a
sentence for the user that says why a command may differ in a real run. `_state.doubts` apply to
every command from here on. `_expander.doubts` are about the variables in the words just expanded.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import NamedTuple

from tree_sitter import Node

from sim.errors import InputError
from sim.inputs.deploy.shell import assignments
from sim.inputs.deploy.shell.arithmetic import parse_integer
from sim.inputs.deploy.shell.conditions import (
    FAILURE,
    LIKELY_SUCCESS,
    SUCCESS,
    Status,
    evaluate_test,
    evaluate_test_words,
)
from sim.inputs.deploy.shell.control_flow import ControlFlow
from sim.inputs.deploy.shell.state import JUMP_COMMANDS, Jump, ShellState, catch_jumps
from sim.inputs.deploy.shell.syntax import first_token, parse, required_child, text_of
from sim.inputs.deploy.shell.variables import Variables

MAX_NESTED_SHELLS = 8
MAX_STATEMENTS = 20_000
SHELL_COMMAND_FLAG = re.compile(r"-[a-z]*c")  # the -c of `sh -c`, alone or as in `bash -lc`
# The shell's name is looked for this far back from -c, as in `--entrypoint bash IMAGE -c`.
_MAX_WORDS_FROM_SHELL_TO_FLAG = 3
_ALLEXPORT_OPTION = re.compile(r"[-+][a-z]*a[a-z]*")  # `set -a`, or `set +a` to turn it off
# Sourcing a file like these prepares Python or the shell, and does not configure an engine.
_HARMLESS_SOURCED_FILE = re.compile(r".*(activate|conda\.sh|bashrc|profile)")


class Command(NamedTuple):
    words: list[str]
    environment: dict[str, str]
    doubts: frozenset[str]  # why its words, or how often it runs, may differ in a real run
    in_background: bool


class Script:
    """Call `read`, and then look at `commands` and `variables`."""

    def __init__(
        self, file: str, environment: dict[str, str], engine_pattern: re.Pattern[str]
    ) -> None:
        """When a branch must be guessed, one whose text matches `engine_pattern` is preferred."""
        self.commands: list[Command] = []
        self._file = file
        self._state = ShellState(file, environment)
        self._expander = self._state.expander
        self._shell_depth = 0
        self._statement_count = 0

        flow = ControlFlow(self._state, self._run_statements, engine_pattern)
        # A handler that returns None has succeeded.
        self._handlers: dict[str, Callable[[Node], Status | None]] = {
            "command": self._run_command,
            "redirected_statement": self._run_redirected,
            "variable_assignment": partial(assignments.assign, state=self._state),
            "declaration_command": partial(assignments.declare, state=self._state),
            "unset_command": partial(assignments.unset, state=self._state),
            "function_definition": self._define_function,
            "test_command": self._run_test,
            "negated_command": self._run_negated,
            "pipeline": self._run_in_subshell,
            "subshell": self._run_in_subshell,
            "list": flow.run_and_or,
            "if_statement": flow.run_if,
            "case_statement": flow.run_case,
            "for_statement": flow.run_for,
            "c_style_for_statement": flow.run_counting_for,
            "while_statement": flow.run_while,
        }

    @property
    def variables(self) -> Variables:
        return self._state.variables

    def read(self, text: str) -> None:
        try:
            with catch_jumps(*JUMP_COMMANDS):
                self._run_text(text)
        except RecursionError:
            raise InputError(
                f"{self._file}: its statements or functions are nested too deeply to follow"
            ) from None

    def read_words(self, words: list[str]) -> None:
        """Read a command that is already split into words, as a container's is."""
        self._run_external(words, self.variables.environment())

    # Statements

    def _run_text(self, text: str) -> None:
        if self._shell_depth == MAX_NESTED_SHELLS:
            raise InputError(
                f"{self._file}: `sh -c` is nested past the limit of {MAX_NESTED_SHELLS} levels"
            )
        root = parse(text, self._file)
        if root.has_error:
            self._state.add_doubt("a part of it is not shell syntax that kvworth knows")
        self._shell_depth += 1
        try:
            self._run_statements(root.children)
        finally:
            self._shell_depth -= 1

    def _run_statements(self, nodes: Sequence[Node]) -> Status:
        status = SUCCESS
        for node, next_node in zip_longest(nodes, nodes[1:]):
            if not node.is_named or node.type == "comment":  # unnamed nodes are punctuation
                continue
            if next_node is not None and next_node.type == "&":
                status = self._run_in_background(node)
            else:
                status = self._run_statement(node)
        return status

    def _run_statement(self, node: Node) -> Status:
        self._statement_count += 1
        if self._statement_count > MAX_STATEMENTS:
            raise InputError(
                f"{self._file}: it runs past the limit of {MAX_STATEMENTS:,} statements"
            )
        if node.type in self._handlers:
            return self._handlers[node.type](node) or SUCCESS
        if first_token(node) == "((":
            return self._run_arithmetic(node)
        return self._run_statements(node.children)  # a block, such as { ... } or do ... done

    def _run_in_background(self, node: Node) -> Status:
        was_in_background = self._state.in_background
        self._state.in_background = True
        with self._state.subshell():
            self._run_statement(node)
        self._state.in_background = was_in_background
        return SUCCESS

    def _run_in_subshell(self, node: Node) -> Status:
        with self._state.subshell():
            return self._run_statements(node.children)
        return LIKELY_SUCCESS  # reached only if the subshell ended early, as with `exit`

    def _run_negated(self, node: Node) -> Status:
        return self._run_statements(node.children).negated()

    def _run_arithmetic(self, node: Node) -> Status:
        values = [self._expander.integer(child) for child in node.named_children]
        if not values or values[-1] is None:
            return LIKELY_SUCCESS
        return FAILURE if values[-1] == 0 else SUCCESS

    def _run_test(self, node: Node) -> Status:
        if len(node.named_children) != 1:
            return LIKELY_SUCCESS
        self._expander.clear_doubts()
        bracket = first_token(node)
        if bracket == "((":
            status = self._run_arithmetic(node)
        else:
            expression = node.named_children[0]
            status = evaluate_test(expression, self._expander, allows_patterns=bracket == "[[")
        return self._uncertain_if_in_doubt(status)

    def _uncertain_if_in_doubt(self, status: Status) -> Status:
        return status.uncertain() if self._expander.doubts else status

    def _run_redirected(self, node: Node) -> Status:
        # In `command > log --flag`, the grammar takes `--flag` for a second file name.
        misplaced_words = []
        for redirect in node.children_by_field_name("redirect"):
            misplaced_words += redirect.children_by_field_name("destination")[1:]
        body = node.child_by_field_name("body")
        if body and body.type == "command":
            return self._run_command(body, misplaced_words)
        if misplaced_words:
            self._state.add_doubt("it has words after a redirection")
        return self._run_statement(body) if body else SUCCESS

    # Commands

    def _run_command(self, node: Node, extra_arguments: Sequence[Node] = ()) -> Status:
        self._expander.clear_doubts()
        word_nodes = [required_child(node, "name"), *node.children_by_field_name("argument")]
        words = self._expander.words([*word_nodes, *extra_arguments])
        command_variables = assignments.command_variables(node, self._state)
        if not words:
            return SUCCESS
        name, *arguments = words
        if name in self._state.functions:
            return self._call_function(self._state.functions[name], arguments, command_variables)
        builtin_status = self._run_builtin(name, arguments)
        if builtin_status is not None:
            return builtin_status
        return self._run_external(words, command_variables.environment())

    def _define_function(self, node: Node) -> None:
        name = text_of(required_child(node, "name"))
        self._state.functions[name] = required_child(node, "body")

    def _call_function(self, body: Node, arguments: list[str], call_variables: Variables) -> Status:
        """Follow a function. `call_variables` include those of a prefix, as in `X=1 function`."""
        variables = self.variables
        outer_variables = variables.copy()
        outer_doubts = self._state.doubts
        # The function's local variables, and those of the prefix, are restored when it returns.
        temporary_names = assignments.local_names(body)
        for name, value in call_variables.values.items():
            if value != variables.values.get(name):
                temporary_names.add(name)

        variables.values |= call_variables.values
        variables.exported |= call_variables.exported
        variables.arguments = arguments
        self._state.doubts |= self._expander.doubts
        status = LIKELY_SUCCESS  # this stays if the function ends with `return`
        with catch_jumps("return"):
            status = self._run_statement(body)

        variables.arguments = outer_variables.arguments
        self._state.doubts = outer_doubts
        for name in temporary_names:
            variables.restore(name, outer_variables)
        return status

    def _run_builtin(self, name: str, arguments: list[str]) -> Status | None:
        """Follow a built-in that matters to later commands. Return None for any other command."""
        if name in JUMP_COMMANDS:
            raise Jump(name)
        if name in ("true", ":"):
            return SUCCESS
        if name == "false":
            return FAILURE
        if name == "test":
            return self._uncertain_if_in_doubt(evaluate_test_words(arguments))

        variables = self.variables
        first_argument = arguments[0] if arguments else ""
        prints_into_variable = name == "printf" and first_argument == "-v"
        if name == "eval":
            self._state.doubts |= self._expander.doubts
            self._run_text(" ".join(arguments))
        elif name == "set":
            self._run_set(arguments)
        elif name == "shift":
            if variables.arguments is not None:
                dropped_count = parse_integer(first_argument or "1")
                if dropped_count is None:
                    dropped_count = 1
                variables.arguments = variables.arguments[dropped_count:]
        elif name in ("source", "."):
            if not _HARMLESS_SOURCED_FILE.fullmatch(first_argument):
                self._state.add_doubt("it takes variables from another file with `source`")
        elif name in ("read", "readarray", "mapfile") or prints_into_variable:
            for variable_name in arguments:  # these variables are unknown from now on
                variables.values.pop(variable_name, None)
        else:
            return None
        return LIKELY_SUCCESS

    def _run_set(self, arguments: list[str]) -> None:
        self._state.doubts |= self._expander.doubts
        if arguments and arguments[0] == "--":
            self.variables.arguments = arguments[1:]
        elif any(_ALLEXPORT_OPTION.fullmatch(argument) for argument in arguments):
            self._state.exports_every_variable = arguments[0].startswith("-")

    def _run_external(self, words: list[str], environment: dict[str, str]) -> Status:
        """Record a command. If the command is `sh -c SCRIPT`, follow its script instead."""
        environment = dict(environment)
        for word in words:  # `env` and `docker run -e` have variables among their arguments
            assignment = assignments.ASSIGNMENT_WORD.fullmatch(word)
            if assignment:
                environment[assignment["name"]] = assignment["value"]
        doubts = self._state.doubts | self._expander.doubts

        inner_script = _script_of_shell_command(words)
        if inner_script is None:
            self.commands.append(Command(words, environment, doubts, self._state.in_background))
            return LIKELY_SUCCESS
        outer_doubts = self._state.doubts
        self._state.doubts = doubts
        with self._state.subshell(Variables.from_environment(environment)):
            self._run_text(inner_script)
        self._state.doubts = outer_doubts
        return LIKELY_SUCCESS


def _script_of_shell_command(words: list[str]) -> str | None:
    """Return the SCRIPT of a command such as `bash -c SCRIPT`, or None for any other command."""
    for position, word in enumerate(words[:-1]):
        if not SHELL_COMMAND_FLAG.fullmatch(word):
            continue
        preceding_words = words[max(0, position - _MAX_WORDS_FROM_SHELL_TO_FLAG) : position]
        if any(preceding.endswith("sh") for preceding in preceding_words):
            return " ".join(words[position + 1 :])
    return None
