"""Follow a shell script's branches and loops: `if`, `case`, `&&`, `||`, `for` and `while`.

A condition may depend on something outside the script. Then only one branch is followed, and a
"doubt", which is a warning for the user, is recorded about whatever the branches could change.

A condition's `Status` has four values. `SUCCESS` and `FAILURE` are certain, and the other two are
guesses. So `status.succeeded` also holds for a guess, while `status == SUCCESS` does not.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from sim.inputs.deploy.shell.assignments import changed_names
from sim.inputs.deploy.shell.conditions import (
    FAILURE,
    LIKELY_SUCCESS,
    SUCCESS,
    Status,
    any_succeeds,
    match_pattern,
)
from sim.inputs.deploy.shell.state import ShellState, catch_jumps
from sim.inputs.deploy.shell.syntax import (
    children_of_type,
    descendants,
    first_token,
    has_child,
    required_child,
    text_of,
)
from sim.inputs.deploy.shell.variables import unknowns_in

Branch = Sequence[Node]  # a list of statements
_DO_NOTHING: Branch = ()
# A branch that calls one of these can change any command that runs after it.
_FLOW_CHANGING_COMMANDS = {"break", "continue", "shift", "set", "eval"}
_LEAVING_COMMANDS = {"exit", "return"}


class _Arm(NamedTuple):
    """One alternative of an `if` or a `case`."""

    condition: Status
    body: Branch


class ControlFlow:
    def __init__(
        self, state: ShellState, run: Callable[[Branch], Status], engine_pattern: re.Pattern[str]
    ) -> None:
        """`run` follows a list of statements. `engine_pattern` matches an engine's command."""
        self._state = state
        self._expander = state.expander
        self._run = run
        self._engine_pattern = engine_pattern

    # Branches

    def run_and_or(self, node: Node) -> Status:
        """Follow `left && right` or `left || right`."""
        left = node.named_children[0]
        right = node.named_children[-1]
        is_and = has_child(node, "&&")
        status = self._run([left])
        runs_right = status.succeeded if is_and else not status.succeeded
        if status.is_certain:
            return self._run([right]) if runs_right else status
        if not is_and and self._starts_engine([left]):
            return status  # the right side runs only after the engine has failed

        likeliest_first = [[right], _DO_NOTHING] if runs_right else [_DO_NOTHING, [right]]
        return self._guess_branch(likeliest_first, "a `&&` or `||`")

    def run_if(self, node: Node) -> Status:
        return self._run_first_true_arm(self._if_arms(node), "an `if`")

    def _if_arms(self, node: Node) -> Iterator[_Arm]:
        """Yield the arms one at a time, so that a condition runs only if it is reached."""
        later_clauses = children_of_type(node, "elif_clause", "else_clause")
        first_clause = [child for child in node.children if child not in later_clauses]
        yield self._if_arm(first_clause)
        for clause in later_clauses:
            yield self._if_arm(clause.children)

    def _if_arm(self, clause: list[Node]) -> _Arm:
        node_types = [node.type for node in clause]
        if "then" not in node_types:  # an `else`
            return _Arm(SUCCESS, clause)
        then_position = node_types.index("then")
        condition = self._run(clause[:then_position])
        return _Arm(condition, body=clause[then_position:])

    def run_case(self, node: Node) -> Status:
        self._expander.clear_doubts()
        subject = self._expander.string(node.child_by_field_name("value"))
        subject_is_certain = not self._expander.doubts
        arms = []
        for item in children_of_type(node, "case_item"):
            patterns = item.children_by_field_name("value")
            matches = [match_pattern(subject, pattern, self._expander) for pattern in patterns]
            condition = any_succeeds(matches)
            if not subject_is_certain:
                condition = condition.uncertain()
            body = [child for child in item.children if child not in patterns]
            arms.append(_Arm(condition, body))
        return self._run_first_true_arm(arms, "a `case`")

    def _run_first_true_arm(self, arms: Iterable[_Arm], statement_name: str) -> Status:
        """Follow the first arm whose condition holds, or guess if that depends on an unknown.

        `statement_name`, such as "an `if`", is what a doubt calls the statement.
        """
        likely_branches = []
        unlikely_branches = []
        for arm in arms:
            if arm.condition.succeeded:
                likely_branches.append(arm.body)
            elif arm.condition != FAILURE:
                unlikely_branches.append(arm.body)
            if arm.condition == SUCCESS:
                break
        else:
            likely_branches.append(_DO_NOTHING)  # no arm is certain to be taken

        branches = likely_branches + unlikely_branches
        if len(branches) == 1:
            return self._run(branches[0])
        return self._guess_branch(branches, statement_name)

    def _guess_branch(self, branches: Sequence[Branch], statement_name: str) -> Status:
        """Follow one of several possible branches, which are listed with the likeliest first."""
        state = self._state
        doubt = f"{statement_name} depends on something outside it"
        # Prefer a branch that starts an engine, and then one that does not end the script.
        engine_branches = [branch for branch in branches if self._starts_engine(branch)]
        staying_branches = [branch for branch in branches if not _calls(branch, _LEAVING_COMMANDS)]
        preferred_branches = engine_branches or staying_branches or branches

        outer_doubts = state.doubts
        if len(engine_branches) > 1:
            state.add_doubt(doubt)
        try:
            self._run(preferred_branches[0])
        finally:
            # The doubt ends with the branch, unless some branch can affect the commands after it.
            state.doubts = outer_doubts | (state.doubts - {doubt})
            for branch in branches:
                self._add_doubt_to_effects_of(branch, doubt)
        return LIKELY_SUCCESS

    def _add_doubt_to_effects_of(self, branch: Branch, doubt: str) -> None:
        """Cast doubt on the later commands and the variables that a branch could change."""
        if _calls(branch, _FLOW_CHANGING_COMMANDS):
            self._state.add_doubt(doubt)
        for name in changed_names(self._with_called_functions(branch)):
            self._state.variables.add_doubt(name, doubt)

    def _starts_engine(self, branch: Branch) -> bool:
        nodes = self._with_called_functions(branch)
        return any(self._engine_pattern.search(text_of(node)) for node in nodes)

    def _with_called_functions(self, branch: Branch) -> list[Node]:
        called_names = _command_names(branch)
        bodies = [body for name, body in self._state.functions.items() if name in called_names]
        return [*branch, *bodies]

    # Loops

    def run_for(self, node: Node) -> None:
        """Follow `for NAME in WORDS`."""
        name = text_of(required_child(node, "variable"))
        body = required_child(node, "body")
        self._expander.clear_doubts()
        values = self._expander.words(node.children_by_field_name("value"))

        loops_over_arguments = not has_child(node, "in")
        has_unknown_values = any(unknowns_in(value) or "*" in value for value in values)
        if loops_over_arguments or has_unknown_values or self._expander.doubts:
            self._state.variables.values.pop(name, None)
            self._run_unknown_iterations(body)
            return
        with catch_jumps("break"):
            for value in values:
                self._state.variables.values[name] = [value]
                self._run_iteration(body)

    def run_counting_for(self, node: Node) -> None:
        """Follow `for ((initializer; condition; update))`."""
        body = required_child(node, "body")
        self._evaluate_clause(node, "initializer")
        with catch_jumps("break"):
            while True:
                condition_values = self._evaluate_clause(node, "condition")
                if condition_values == [0]:  # in arithmetic, 0 is false
                    return
                is_missing_or_unknown = not condition_values or None in condition_values
                if is_missing_or_unknown:
                    self._run_unknown_iterations(body)
                    return
                self._run_iteration(body)
                self._evaluate_clause(node, "update")

    def _evaluate_clause(self, loop: Node, clause: str) -> list[int | None]:
        expressions = [child for child in loop.children_by_field_name(clause) if child.is_named]
        return [self._expander.integer(expression) for expression in expressions]

    def run_while(self, node: Node) -> None:
        """Follow `while` or `until`."""
        condition = node.children_by_field_name("condition")
        body = required_child(node, "body")
        stopping_status = FAILURE if first_token(node) == "while" else SUCCESS
        with catch_jumps("break"):
            while True:
                status = self._run(condition)
                if status == stopping_status:
                    return
                if not status.is_certain:
                    self._run_unknown_iterations(body)
                    return
                self._run_iteration(body)
                # An endless loop restarts its engine whenever it stops, so one iteration is enough.
                if text_of(condition[0]) in ("true", ":", "false"):
                    return

    def _run_iteration(self, body: Node) -> None:
        with catch_jumps("continue"):
            self._run([body])

    def _run_unknown_iterations(self, body: Node) -> None:
        """Follow a loop's body once, when the number of iterations cannot be worked out."""
        outer_doubts = self._state.doubts
        self._state.add_doubt("how often a loop runs depends on something outside it")
        with catch_jumps("break", "continue"):
            self._guess_branch([[body], _DO_NOTHING], "a loop")
        self._state.doubts = outer_doubts


def _command_names(branch: Branch) -> set[str]:
    return {text_of(node) for node in descendants(branch) if node.type == "command_name"}


def _calls(branch: Branch, commands: set[str]) -> bool:
    return bool(_command_names(branch) & commands)
