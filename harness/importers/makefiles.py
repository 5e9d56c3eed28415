"""Reads the goals and variables of a makefile, without running make."""

import re
from collections.abc import Collection

_ASSIGNMENT = re.compile(r"(?m)^(\w+)[ \t]*([:?+]?)=(.*)")
_RULE = re.compile(r"(?m)^([^\s#.:=][^#:=\n]*)::?(?![:=])([^#;=\n]*)")
_REFERENCE = re.compile(r"\$(?:[({](\w+)[)}]|(\w))")
_LITERAL_OPTION = re.compile(r"-(?:[DWOfmg]|std=)[\w=+.-]*|-I/[\w/.+-]+")
_MAX_EXPANSION_DEPTH = 8
_MAX_EXPANSION_LENGTH = 100_000


def parse_rules(text: str) -> dict[str, list[str]]:
    """Return the prerequisites of each target, in file order. The first target is the default goal."""
    text = text.replace("\\\n", " ")
    variables: dict[str, str] = {}
    for name, operator, value in _ASSIGNMENT.findall(text):
        previous = variables.get(name, "") if operator == "+" else ""
        variables[name] = f"{previous} {value.partition('#')[0]}".strip()[:_MAX_EXPANSION_LENGTH]

    def expand_tokens(expression: str) -> list[str]:
        for _ in range(_MAX_EXPANSION_DEPTH):
            references = _REFERENCE.findall(expression)
            length = sum(len(variables.get(name or letter, "")) for name, letter in references)
            if not references or length > _MAX_EXPANSION_LENGTH:
                break
            expression = _REFERENCE.sub(lambda match: variables.get(match[1] or match[2], ""), expression)
        return [token for token in expression.split() if not re.search(r"[$%()]", token)]

    rules: dict[str, list[str]] = {}
    for targets, prerequisites in _RULE.findall(text):
        for target in expand_tokens(targets):
            rules.setdefault(target, []).extend(expand_tokens(prerequisites))
    return rules


def find_dependent_goal(rules: dict[str, list[str]], target: str) -> str | None:
    """Return the first goal in `rules` that depends on `target`, directly or indirectly."""
    dependents: dict[str, list[str]] = {}
    for goal, prerequisites in rules.items():
        for prerequisite in prerequisites:
            dependents.setdefault(prerequisite, []).append(goal)
    goals: set[str] = set()
    pending = [target]
    while pending:
        new_goals = set(dependents.get(pending.pop(), ())) - goals
        goals |= new_goals
        pending += new_goals
    return next((goal for goal in rules if goal in goals), None)


def is_variable_overridden(text: str, name: str, logged_argv: Collection[str]) -> bool:
    """Return whether each value that the makefile `text` assigns to `name` has an option not in `logged_argv`."""
    values = [
        value.partition("#")[0].split()
        for variable, operator, value in _ASSIGNMENT.findall(text.replace("\\\n", " "))
        if variable == name and operator != "+"
    ]
    return bool(values) and all(
        any(_LITERAL_OPTION.fullmatch(token) and token not in logged_argv for token in tokens)
        for tokens in values
    )
