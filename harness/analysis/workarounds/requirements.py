"""Causes outside the code: flags that the compiler rejects, and missing headers, libraries and programs."""

import re

from harness.analysis.workarounds.repairs.linkage import UNDEFINED_SYMBOL
from harness.diagnostics.normalization import normalize_text
from harness.execution.trial import Trial
from harness.importers.library_names import COMMON_LIBRARIES, find_common_library
from harness.toolchains.package_lookup import FileRequirement, RequirementKind

_REJECTION = re.compile(
    r"unrecognized (?:command.line )?option|unknown (?:argument|warning option|value|target CPU|option)"
    r"|unsupported (?:option|argument)|unrecognized (?:argument|-m\S+ target)|bad value|invalid value|no option '?-W"
    r"|optimization flag .* is not supported|argument unused during compilation|is valid for .* but not for"
    r"|no longer supported|does not support '-|unknown FP unit|unknown architecture"
)
_MISSING_FILE_PATTERNS: tuple[tuple[RequirementKind, str], ...] = (
    ("header", r"^([\w./+-]+): No such file or directory$"),
    ("header", r"^'([\w./+-]+)' file not found"),
    ("library", r"(?:cannot find|unable to find library) -l([\w.+-]+)"),
    ("pkg-config", r"""(?:No package|Package|Dependency) ['"]([\w.+-]+)['"].* (?:not )?found"""),
    ("cmake", r'package configuration file provided by "([\w.+-]+)"'),
    ("program", r"(?:^|: )([\w.+-]+): (?:command not found|not found)$"),
    ("program", r"^make\S*: ([\w.+-]+): No such file or directory$"),
)
_ABSENCE = re.compile(r"(?i)\b(?:no|not|cannot|can't|unable|missing|required?s?|need)\b")
# Libraries that a configure script links only if they are installed.
_LIBRARY_SYMBOLS = {
    "ncurses": r"(?m)^(?:tget(?:ent|num|str|flag)|tputs|initscr|setupterm)$",
    "z": r"(?m)^(?:(?:de|in)flate|gzopen(?:64)?|compress2?)$",
    "readline": r"(?m)^readline$",
}


def list_rejected_flags(trial: Trial) -> dict[str, str]:
    """Return each rejected flag with its replacement, which is empty unless it is another spelling."""
    rejected: dict[str, str] = {}
    for result in trial.failed:
        argv = result.step.check.arguments if result.step.check else result.step.argv[1:]
        errors = [
            part for error in result.errors for part in (error, *error.notes) if part.severity == "error"
        ]
        for error in errors:
            message = normalize_text(error.message)
            if error.line is not None or not _REJECTION.search(message):
                continue
            cause, _, suggestion = message.partition("did you mean")
            tokens = set(re.findall(r"[^\s'()\[\];]+", cause))
            for flag in filter(lambda flag: _is_named(flag, tokens), argv):
                # The suggestion for any option but -std= may be an unrelated option with a similar name.
                standard = re.search(r"'(-std=\w+\+*\w*)'", suggestion) if flag.startswith("-std=") else None
                rejected[flag] = standard[1] if standard else ""
    return rejected


def list_missing_files(trial: Trial) -> list[FileRequirement]:
    messages = [normalize_text(part.message) for error in trial.errors for part in (error, *error.notes)]
    requirements = (
        (kind, match[1])
        for message in messages
        for kind, pattern in _MISSING_FILE_PATTERNS
        if (match := re.search(pattern, message))
    )
    return list(dict.fromkeys(requirements)) or _list_required_libraries(trial)


def _list_required_libraries(trial: Trial) -> list[FileRequirement]:
    """Return the common libraries that a configure script's own error message names."""
    messages = [error.message for error in trial.errors if error.kind == "configure"]
    names = (
        name for message in filter(_ABSENCE.search, messages) for name in re.findall(r"[\w.]*\w", message)
    )
    libraries = filter(None, map(find_common_library, names))
    return [("header", COMMON_LIBRARIES[library].split()[0]) for library in libraries][:1]


def list_unlinked_libraries(trial: Trial) -> list[FileRequirement]:
    """Return the common libraries that define the undefined symbols of `trial`."""
    symbols = "\n".join(UNDEFINED_SYMBOL.findall("\n".join(result.step.stderr for result in trial.failed)))
    return [("library", name) for name, pattern in _LIBRARY_SYMBOLS.items() if re.search(pattern, symbols)]


def _is_named(flag: str, tokens: set[str]) -> bool:
    """A message may name an option and its value separately, or only the value of -march= or -Wl,."""
    name, _, value = flag.partition("=")
    if not flag.startswith("-") or flag in ("-c", "-o"):
        return False
    if flag in tokens or flag.removeprefix("-Wl,") in tokens:
        return True
    return value in tokens and (
        bool({name, f"{name}="} & tokens) or name in ("-march", "-mcpu", "-mtune", "-mfpmath")
    )
