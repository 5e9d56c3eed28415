"""The packages that a build installed, and the results of its configure step's dependency checks."""

from itertools import takewhile

from harness.core.lazy_patterns import LazyPattern
from harness.logs.facts.index import FactIndex, FactRule
from harness.logs.model import ConfigureResult, DependencyKind, InstalledPackage

_MAX_LINES = 3000
_OPTIONS = r"(?: +-\S+(?: [\w:]+=\S+)?)*"
# Group 1 is the list of packages.
_REQUEST_RULES = {
    "apt": (
        FactRule(("apt-get ", "apt "), rf"\bapt(?:-get)?{_OPTIONS} install (.+)"),
        FactRule("Build-Depends: ", r"^(?:Merged|Filtered) Build-Depends: (.+)"),
    ),
    "rpm": (FactRule(("dnf ", "yum ", "zypper "), rf"\b(?:dnf|yum|zypper){_OPTIONS} (?:install|in) (.+)"),),
    "apk": (FactRule("apk ", rf"\bapk{_OPTIONS} add (.+)"),),
    "pacman": (FactRule("pacman -S", r"\bpacman -S\w* (.+)"),),
    "conda": (FactRule(("conda ", "mamba "), r"\b(?:conda|(?:micro)?mamba) (?:install|create) (.+)"),),
    "pip": (FactRule("pip", r"\bpip[\d.]* install (.+)"),),
    "brew": (FactRule("brew install ", r"\bbrew install (.+)"),),
}
# Groups 1 and 2 are the name and the version.
_INSTALLATION_RULES = {
    "apt": (
        FactRule("Setting up ", r"^Setting up ([a-z0-9][\w.+-]*)(?::\w+)? \((\S+)\)", max_lines=_MAX_LINES),
    ),
    "rpm": (
        # OBS, then dnf.
        FactRule(
            "] ",
            r"^\[\d+/\d+\] (?:cumulate|keeping|installing) ([\w.+-]+)-([^-\s]+-[^-\s]+)$",
            max_lines=_MAX_LINES,
        ),
        FactRule(
            "Installing ",
            r"Installing +(?:: )?([\w.+-]+)-([^-\s]+-[^-\s]+)\.(?:noarch|\w+64\w*|i686|s390x)\b",
            max_lines=_MAX_LINES,
        ),
    ),
    "apk": (FactRule(") Installing ", r"^\( *\d+/\d+\) Installing (\S+) \((\S+)\)", max_lines=_MAX_LINES),),
}
_CONSTRAINTS = LazyPattern(r"\([^)]*\)|\[[^\]]*\]|<![^>]*>")
_REQUIREMENT = LazyPattern(r"['\"]?([A-Za-z0-9][\w.+-]*)(?::\w+)?(?:==?([\w.:+~*-]+)|[<>~!]=?\S*)?['\",]*$")
_OPTIONS_WITH_VALUE = frozenset(
    ("-o", "-t", "-c", "-n", "-p", "-r", "-e", "-i", "--channel", "--name", "--prefix", "--virtual", "--file")
)
_CHECKING = r"^checking for "
_CACHED = r"\.\.\. (?:\(cached\) )?"


def _create_check_rule(keywords: str | tuple[str, ...], pattern: str) -> FactRule:
    return FactRule(keywords, pattern, max_lines=_MAX_LINES)


# Group `name` is the dependency. It is missing if group `missing` matches.
_RESULT_RULES: dict[DependencyKind, tuple[FactRule, ...]] = {
    "header": (
        _create_check_rule(
            "checking for ", rf"{_CHECKING}(?P<name>[\w/.+-]+\.h(?:pp)?){_CACHED}(?:yes|(?P<missing>no))$"
        ),
        _create_check_rule(
            "Looking for ",
            r"^-- Looking for (?:C\+\+ include |include file )?(?P<name>\S+\.h(?:pp)?) - (?P<missing>not )?found",
        ),
        _create_check_rule(
            ("Has header ", "Check usable header "), r'header "(?P<name>\S+)".*: (?:YES|(?P<missing>NO))'
        ),
    ),
    "library": (
        _create_check_rule(
            "checking for ",
            rf"{_CHECKING}(?P<symbol>\S+) in -l(?P<name>\S+?){_CACHED}(?:yes|(?P<missing>no))$",
        ),
        _create_check_rule("checking for ", rf"{_CHECKING}library containing \S+{_CACHED}-l(?P<name>\S+)$"),
        _create_check_rule(
            "Looking for ", r"^-- Looking for \w+ in (?P<name>[\w+-]+) - (?P<missing>not )?found"
        ),
        _create_check_rule("Library ", r"^Library (?P<name>\S+) found: (?:YES|(?P<missing>NO))"),
    ),
    "program": (
        _create_check_rule(
            "checking for ", rf"{_CHECKING}(?P<name>[\w.+-]+){_CACHED}(?:\S*/)?(?P=name)(?: -\S+)*$"
        ),
        _create_check_rule("Program ", r"^Program (?P<name>\S+) .*found: (?:YES|(?P<missing>NO))"),
    ),
    "pkg-config": (
        _create_check_rule(
            "checking for ",
            rf"{_CHECKING}(?P<name>[a-z][\w.+-]*) [<>]?= \d.*{_CACHED}(?:yes|(?P<missing>no))$",
        ),
        _create_check_rule(
            "ependency ",
            r"^(?:Run-time d|Build-time d|D)ependency (?P<name>\S+) .*found: (?:YES|(?P<missing>NO))",
        ),
        _create_check_rule("  Found ", r"^-- +Found (?P<name>\S+), version "),
        _create_check_rule(
            "ackage '",
            r"(?P<missing>No p|P)ackage '(?P<name>[^']+)'(?: found|(?:, required by '[^']*',)? not found)",
        ),
    ),
    "package": (
        _create_check_rule(
            ("-- Found ", "Could NOT find "),
            r"(?:^-- Found|(?P<missing>Could NOT find)) (?P<name>[\w+-]+)(?::| \(|$)",
        ),
    ),
}


def find_installed_packages(index: FactIndex) -> list[InstalledPackage]:
    packages: dict[tuple[str, str], InstalledPackage] = {}
    for manager, rules in _REQUEST_RULES.items():
        for line, groups, _ in index.find_before_failure(rules):
            for name, version in _parse_requirements(groups[1]):
                packages[manager, name] = InstalledPackage(manager, name, version, True, line)
    for manager, rules in _INSTALLATION_RULES.items():
        for line, groups, _ in index.find_before_failure(rules):
            earlier = packages.get((manager, groups[1]))
            is_requested = earlier is not None and earlier.is_requested
            packages[manager, groups[1]] = InstalledPackage(manager, groups[1], groups[2], is_requested, line)
    return sorted(packages.values(), key=lambda package: package.line)


def _parse_requirements(text: str) -> list[tuple[str, str | None]]:
    """Return the names and exact versions in the arguments of an install command or in a Depends field."""
    arguments = _CONSTRAINTS.compiled.sub("", text).replace(";", " ; ").split()
    arguments = list(takewhile(lambda argument: argument not in ("&&", "||", ";", ">", "#"), arguments))
    matches = (
        _REQUIREMENT.match(argument)
        for previous, argument in zip(["", *arguments], arguments, strict=False)
        if previous not in _OPTIONS_WITH_VALUE
    )
    return [(match[1], match[2]) for match in matches if match]


def find_configure_results(index: FactIndex) -> list[ConfigureResult]:
    """Return one result for each dependency: found if any check found it."""
    results: dict[tuple[str, str], ConfigureResult] = {}
    for kind, rules in _RESULT_RULES.items():
        # A configure step's error message follows the line that is reported as the failure.
        for line, groups, _ in (match for rule in rules for match in index.find_all(rule)):
            fields = groups.groupdict()
            result = ConfigureResult(
                kind, groups["name"], not fields.get("missing"), line, fields.get("symbol")
            )
            if (kind, result.name) not in results or result.succeeded:
                results[kind, result.name] = result
    return sorted(results.values(), key=lambda result: result.line)
