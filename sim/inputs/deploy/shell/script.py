"""Following a script's statements to the commands that it would run.

Where a branch depends on something outside the script, one is taken, and whatever the others would
change is in doubt.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tree_sitter import Node

from sim.errors import InputError
from sim.inputs.deploy.shell.arithmetic import whole_number
from sim.inputs.deploy.shell.conditions import NO, PROBABLY, YES, Status, compared, holds, matches
from sim.inputs.deploy.shell.expansion import Expander
from sim.inputs.deploy.shell.syntax import descendants, field, parse, text_of
from sim.inputs.deploy.shell.variables import Variables, unknowns_in

MAX_NESTED_SHELLS = 8
MAX_STATEMENTS = 20_000
RUNS_A_SCRIPT = re.compile(r"-[a-z]*c")  # the flag of `sh -c`, alone or as in `bash -lc`
_ASSIGNMENT = re.compile(r"(?:--env=)?([A-Za-z_]\w*)=(.*)", re.DOTALL)
_SETS_NO_FLAGS = re.compile(r".*(activate|conda\.sh|bashrc|profile)")
Branch = Sequence[Node]


class Command(NamedTuple):
    words: list[str]
    environment: dict[str, str]
    doubts: set[str]  # why its words, or how often it runs, may be otherwise
    in_background: bool


class _LeaveError(Exception):
    """`exit`, `return`, `break` or `continue`, on the way to what it ends."""


class Script:
    def __init__(self, file: str, environment: dict[str, str], engines: re.Pattern[str]) -> None:
        """`engines` finds the commands that matter, so that a branch with one is preferred."""
        self.commands: list[Command] = []
        self._file, self._engines = file, engines
        self._expander = Expander(file, Variables.of(environment))
        self._functions: dict[str, Node] = {}
        self._doubts: set[str] = set()  # about whatever runs now
        self._in_background = self._exports_all = False
        self._depth = self._statements = 0
        self._handlers: dict[str, Callable[[Node], Status | None]] = {
            "command": self._command,
            "redirected_statement": self._redirected,
            "variable_assignment": self._assign,
            "declaration_command": self._declare,
            "unset_command": self._unset,
            "function_definition": self._define,
            "test_command": self._test,
            "negated_command": self._negated,
            "list": self._list,
            "pipeline": self._in_subshell,
            "subshell": self._in_subshell,
            "if_statement": self._if,
            "case_statement": self._case,
            "for_statement": self._for,
            "c_style_for_statement": self._count,
            "while_statement": self._while,
        }

    @property
    def variables(self) -> Variables:
        return self._expander.variables

    def read(self, text: str) -> None:
        try:
            with self._ends("exit", "return", "break", "continue"):
                self._run_text(text)
        except RecursionError:
            raise InputError(
                f"{self._file}: its statements or functions are nested too deeply to follow"
            ) from None

    def read_words(self, words: list[str]) -> None:
        """Read a command that no shell has seen, as a container has it."""
        self._external(words, self.variables.environment())

    def _run_text(self, text: str) -> None:
        if self._depth == MAX_NESTED_SHELLS:
            raise InputError(
                f"{self._file}: `sh -c` is nested past the limit of {MAX_NESTED_SHELLS} levels"
            )
        root = parse(text, self._file)
        if root.has_error:
            self._doubts = self._doubts | {"a part of it is not shell syntax that kvworth knows"}
        self._depth += 1
        try:
            self._run_all(root.children)
        finally:
            self._depth -= 1

    @contextmanager
    def _ends(self, *kinds: str) -> Iterator[None]:
        try:
            yield
        except _LeaveError as leave:
            if leave.args[0] not in kinds:
                raise

    @contextmanager
    def _subshell(self, variables: Variables | None = None) -> Iterator[None]:
        outer, self._expander.variables = self.variables, variables or self.variables.copy()
        try:
            with self._ends("exit", "return", "break", "continue"):
                yield
        finally:
            self._expander.variables = outer

    def _run_all(self, nodes: Branch) -> Status:
        status = YES
        for node, after in zip(nodes, [*nodes[1:], None], strict=False):
            if not node.is_named or node.type == "comment":
                continue
            if after is None or after.type != "&":
                status = self._run(node)
                continue
            outer, self._in_background = self._in_background, True
            with self._subshell():
                self._run(node)
            self._in_background, status = outer, YES
        return status

    def _run(self, node: Node) -> Status:
        self._statements += 1
        if self._statements > MAX_STATEMENTS:
            raise InputError(
                f"{self._file}: it runs past the limit of {MAX_STATEMENTS:,} statements"
            )
        if handler := self._handlers.get(node.type):
            return handler(node) or YES
        if node.children and node.children[0].type == "((":
            values = [self._expander.number(child) for child in node.named_children]
            return PROBABLY if not values or values[-1] is None else Status(bool(values[-1]), True)
        return self._run_all(node.children)

    # Simple statements

    def _assign(self, node: Node) -> None:
        variables, expander = self.variables, self._expander
        target, value = field(node, "name"), node.child_by_field_name("value")
        name, expander.doubts = text_of(target).partition("[")[0], set()
        is_array = value is not None and value.type == "array"
        if value and is_array:
            items = expander.words(
                [item for item in value.named_children if item.type != "comment"]
            )
        else:
            items = [expander.string(value)]
        if any(child.type == "+=" for child in node.children):
            before = variables.values.get(name) or []
            items = (
                before + items if is_array or not before else [before[0] + items[0], *before[1:]]
            )
            expander.doubts |= variables.doubts.get(name, set())
        if target.type == "subscript":
            expander.doubts.add(f"it sets single items of ${name}")
        variables.values[name], variables.doubts[name] = items, expander.doubts
        if self._exports_all:
            variables.exported.add(name)

    def _declare(self, node: Node) -> None:
        exports = node.children[0].type == "export" or any(
            text_of(child) == "-x" for child in node.children
        )
        for child in node.named_children:
            if child.type == "variable_assignment":
                self._assign(child)
                name = text_of(field(child, "name"))
            elif assignment := _ASSIGNMENT.fullmatch(name := self._expander.string(child)):
                name = assignment[1]
                self.variables.values[name] = [assignment[2]]
            elif sources := unknowns_in(name):
                self._doubts = self._doubts | {f"it exports the variables of {sources[0]}"}
            if exports:
                self.variables.exported.add(name)

    def _unset(self, node: Node) -> None:
        for name in map(text_of, node.named_children):
            self.variables.values[name], self.variables.doubts[name] = None, set()
            self.variables.exported.discard(name)

    def _define(self, node: Node) -> None:
        self._functions[text_of(field(node, "name"))] = field(node, "body")

    def _test(self, node: Node) -> Status:
        if len(node.named_children) != 1:
            return PROBABLY
        self._expander.doubts, opening, (inner,) = set(), node.children[0].type, node.named_children
        if opening == "((":
            value = self._expander.number(inner)
            status = Status(value != 0, value is not None)
        else:
            status = holds(inner, self._expander, has_patterns=opening == "[[")
        return Status(status.holds, status.is_sure and not self._expander.doubts)

    def _negated(self, node: Node) -> Status:
        status = self._run_all(node.children)
        return Status(not status.holds, status.is_sure)

    def _in_subshell(self, node: Node) -> Status:
        with self._subshell():
            return self._run_all(node.children)
        return PROBABLY  # it was left with `exit`

    # Commands

    def _redirected(self, node: Node) -> Status:
        """The grammar takes the words after `> file` for more files, and gives them to the end of a
        list.
        """
        redirects = node.children_by_field_name("redirect")
        later = [
            word for each in redirects for word in each.children_by_field_name("destination")[1:]
        ]
        body = node.child_by_field_name("body")
        if body and body.type == "command":
            return self._command(body, later)
        if later:
            self._doubts = self._doubts | {"it has words after a redirection"}
        return self._run(body) if body else YES

    def _command(self, node: Node, later: Branch = ()) -> Status:
        self._expander.doubts = set()
        words = self._expander.words(
            [field(node, "name"), *node.children_by_field_name("argument"), *later]
        )
        doubts, outer = self._expander.doubts, self.variables
        self._expander.variables = own = outer.copy()
        for assignment in (child for child in node.children if child.type == "variable_assignment"):
            self._assign(assignment)
            own.exported.add(text_of(field(assignment, "name")))
        self._expander.variables, self._expander.doubts = outer, doubts
        if not words:
            return YES
        if words[0] in self._functions:
            return self._call(self._functions[words[0]], words[1:], own)
        return self._built_in(words[0], words[1:]) or self._external(words, own.environment())

    def _call(self, body: Node, arguments: list[str], with_prefix: Variables) -> Status:
        variables, status, outer_doubts = self.variables, PROBABLY, self._doubts
        declared = [node for node in descendants(body) if node.type == "declaration_command"]
        own = _assigned_names([node for node in declared if node.children[0].type != "export"])
        own |= {
            name
            for name, value in with_prefix.values.items()
            if value != variables.values.get(name)
        }
        outer = variables.copy()
        variables.values |= with_prefix.values
        variables.exported |= with_prefix.exported
        variables.arguments, self._doubts = arguments, self._doubts | self._expander.doubts
        with self._ends("return"):
            status = self._run(body)
        variables.arguments, self._doubts = outer.arguments, outer_doubts
        for name in own:
            variables.values.pop(name, None)
            variables.values |= {name: outer.values[name]} if name in outer.values else {}
            variables.doubts[name] = outer.doubts.get(name, set())
        return status

    def _built_in(self, name: str, arguments: list[str]) -> Status | None:
        variables = self.variables
        if name in ("exit", "return", "break", "continue"):
            raise _LeaveError(name)
        if name in ("true", ":", "false"):
            return NO if name == "false" else YES
        if name == "test":
            status = compared(arguments)
            return Status(status.holds, status.is_sure and not self._expander.doubts)
        if name in ("eval", "set"):
            self._doubts = self._doubts | self._expander.doubts
        if name == "eval":
            self._run_text(" ".join(arguments))
        elif name == "shift" and variables.arguments is not None:
            variables.arguments = variables.arguments[whole_number("".join(arguments)) or 1 :]
        elif name == "set" and arguments[:1] == ["--"]:
            variables.arguments = arguments[1:]
        elif name == "set" and any(re.fullmatch(r"[-+][a-z]*a[a-z]*", word) for word in arguments):
            self._exports_all = arguments[0].startswith("-")
        elif name in ("source", ".") and not _SETS_NO_FLAGS.fullmatch(" ".join(arguments[:1])):
            self._doubts = self._doubts | {"it takes variables from another file with `source`"}
        elif name in ("read", "readarray", "mapfile") or (name, arguments[:1]) == (
            "printf",
            ["-v"],
        ):
            variables.values = {
                key: value for key, value in variables.values.items() if key not in arguments
            }
        else:
            return None
        return PROBABLY

    def _external(self, words: list[str], environment: dict[str, str]) -> Status:
        """`env` and `docker run -e` have their variables among the words, and `sh -c` a script."""
        environment = environment | {
            found[1]: found[2] for word in words if (found := _ASSIGNMENT.fullmatch(word))
        }
        doubts = self._doubts | self._expander.doubts
        for position, word in enumerate(words[:-1]):
            if RUNS_A_SCRIPT.fullmatch(word) and any(
                w.endswith("sh") for w in words[max(0, position - 3) : position]
            ):
                outer_doubts, self._doubts = self._doubts, doubts
                with self._subshell(Variables.of(environment)):
                    self._run_text(" ".join(words[position + 1 :]))
                self._doubts = outer_doubts
                return PROBABLY
        self.commands.append(Command(words, environment, doubts, self._in_background))
        return PROBABLY

    # Branches and loops

    def _starts_engine(self, branch: Branch) -> bool:
        return any(self._engines.search(text_of(node)) for node in self._with_functions(branch))

    def _with_functions(self, branch: Branch) -> list[Node]:
        called = _command_names(branch)
        return [*branch, *(body for name, body in self._functions.items() if name in called)]

    def _one_of(self, branches: Sequence[Branch], what: str) -> Status:
        """Run one of the `branches`, the likeliest of which is first."""
        reason = {f"{what} depends on something outside it"}
        starting = [branch for branch in branches if self._starts_engine(branch)]
        staying = [branch for branch in branches if not _calls(branch, "exit", "return")]
        outer, self._doubts = self._doubts, self._doubts | (reason if len(starting) > 1 else set())
        try:
            self._run_all((starting or staying or branches)[0])
        finally:
            changes_flow = any(
                _calls(branch, "break", "continue", "shift", "set", "eval") for branch in branches
            )
            self._doubts = outer | (self._doubts - reason) | (reason if changes_flow else set())
            for name in _assigned_names(
                [node for branch in branches for node in self._with_functions(branch)]
            ):
                self.variables.doubt(name, reason)
        return PROBABLY

    def _list(self, node: Node) -> Status:
        first, *_, second = node.named_children
        goes_on = any(child.type == "&&" for child in node.children)
        status = self._run(first)
        if status.is_sure:
            return self._run(second) if status.holds == goes_on else status
        # The second runs only once the engine has failed.
        if not goes_on and self._starts_engine([first]):
            return status
        return self._one_of(
            [[second], []] if status.holds == goes_on else [[], [second]], "a `&&` or `||`"
        )

    def _first_that_holds(
        self, arms: Sequence[tuple[Callable[[], Status], Branch]], what: str
    ) -> Status:
        likely: list[Branch] = []
        unlikely: list[Branch] = []
        for test, body in [*arms, (lambda: YES, [])]:
            status = test()
            if status != NO:
                (likely if status.holds else unlikely).append(body)
            if status == YES:
                break
        branches = likely + unlikely
        return self._run_all(branches[0]) if len(branches) == 1 else self._one_of(branches, what)

    def _if(self, node: Node) -> Status:
        def arm(children: list[Node]) -> tuple[Callable[[], Status], Branch]:
            then = next(
                (number for number, child in enumerate(children) if child.type == "then"), 0
            )
            return lambda: self._run_all(children[:then]), children[then:]

        clauses = [child for child in node.children if child.type in ("elif_clause", "else_clause")]
        own = [child for child in node.children if child not in clauses]
        return self._first_that_holds(
            [arm(own), *(arm(clause.children) for clause in clauses)], "an `if`"
        )

    def _case(self, node: Node) -> Status:
        self._expander.doubts = set()
        text = self._expander.string(node.child_by_field_name("value"))
        is_sure = not self._expander.doubts

        def arm(item: Node) -> tuple[Callable[[], Status], Branch]:
            patterns = item.children_by_field_name("value")
            found = [matches(text, pattern, self._expander) for pattern in patterns]
            sure = is_sure and (YES in found or all(each.is_sure for each in found))
            status = Status(any(each.holds for each in found), sure)
            return lambda: status, [child for child in item.children if child not in patterns]

        return self._first_that_holds(
            [arm(item) for item in node.children if item.type == "case_item"], "a `case`"
        )

    def _round(self, body: Node) -> None:
        with self._ends("continue"):
            self._run(body)

    def _unknown_rounds(self, body: Node) -> None:
        """Run a loop once, of which it is not known how often it runs."""
        outer, self._doubts = (
            self._doubts,
            self._doubts | {"how often a loop runs depends on something outside it"},
        )
        with self._ends("break", "continue"):
            self._one_of([[body], []], "a loop")
        self._doubts = outer

    def _for(self, node: Node) -> None:
        self._expander.doubts = set()
        name, body = text_of(field(node, "variable")), field(node, "body")
        values = self._expander.words(node.children_by_field_name("value"))
        is_listed = any(child.type == "in" for child in node.children) and not self._expander.doubts
        if not is_listed or any(unknowns_in(value) or "*" in value for value in values):
            self.variables.values.pop(name, None)
            self._unknown_rounds(body)
            return
        with self._ends("break"):
            for value in values:
                self.variables.values[name] = [value]
                self._round(body)

    def _count(self, node: Node) -> None:
        def evaluated(part: str) -> list[int | None]:
            return [
                self._expander.number(child)
                for child in node.children_by_field_name(part)
                if child.is_named
            ]

        evaluated("initializer")
        with self._ends("break"):
            while (condition := evaluated("condition")) != [0]:
                if None in condition or not condition:
                    self._unknown_rounds(field(node, "body"))
                    return
                self._round(field(node, "body"))
                evaluated("update")

    def _while(self, node: Node) -> None:
        """A loop without an end starts an engine again whenever it stops, so one round says all."""
        tests, body, goes_on = (
            node.children_by_field_name("condition"),
            field(node, "body"),
            node.children[0].type == "while",
        )
        with self._ends("break"):
            while (status := self._run_all(tests)) != Status(not goes_on, True):
                if not status.is_sure:
                    self._unknown_rounds(body)
                    return
                self._round(body)
                if text_of(tests[0]) in ("true", ":", "false"):
                    return


def _assigned_names(nodes: Branch) -> set[str]:
    names = set()
    for node in (each for root in nodes for each in descendants(root)):
        if node.type == "variable_assignment":
            names.add(text_of(field(node, "name")).partition("[")[0])
        elif node.type in (
            "unset_command",
            "declaration_command",
            "postfix_expression",
            "for_statement",
        ) or any(child.type in (":=", "+=", "-=") for child in node.children):
            names |= {
                text_of(child) for child in node.named_children if child.type == "variable_name"
            }
    return names


def _command_names(branch: Branch) -> set[str]:
    return {
        text_of(node)
        for part in branch
        for node in descendants(part)
        if node.type == "command_name"
    }


def _calls(branch: Branch, *commands: str) -> bool:
    return not _command_names(branch).isdisjoint(commands)
