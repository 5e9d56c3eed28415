"""Failures that are not the compiler's: a missing dependency, a failed test, a full disk."""

from harness.core.lazy_patterns import LazyPattern
from harness.diagnostics.model import Diagnostic
from harness.diagnostics.program_errors import MAX_LINES_TO_PROGRAM_ERROR, PROGRAM_ERROR, select_program_error
from harness.logs.facts.index import FactIndex, FactRule, RuleMatch
from harness.logs.markers import LEADING_REPORT, SUCCESS_PHRASES
from harness.logs.model import ExternalCause, ExternalCauseKind, LogFailure
from harness.logs.units import is_probe

# How far a resource error may be from a toolchain's error, and a cause from a configure error.
_NEARBY_LINES = 30
# How far a cause may precede the build tool's report. Test runners print long summaries in between.
_MAX_LINES_TO_REPORT = 3000
_FINAL_LINES = 40
_MAX_HINT_LINES = 2
_MAX_MESSAGE_CHARACTERS = 1000

# Kinds in descending priority: a full disk also fails tests, and a missing module also fails an import test.
# Group 1, if it matches, is the subject.
_RULES: dict[ExternalCauseKind, tuple[FactRule, ...]] = {
    "disk-full": (
        FactRule(("No space left on", "quota exceeded"), r"No space left on device|Disk quota exceeded"),
    ),
    "missing-dependency": (
        FactRule(
            ("No match for", "No matching package"),
            r"No match(?: for argument|ing package to install): '?([^\s']+)",
        ),
        FactRule("nothing provides ", r"nothing provides (?:requested )?(\S+)"),
        FactRule("PROVIDES '", r"^ERROR: Nothing R?PROVIDES '([^']+)'"),
        FactRule(" is needed by ", r"^(\S+) .*is needed by "),
        FactRule("E: ", r"^E: (?:Unable to locate package|Package) '?([^\s']+)"),
        FactRule(
            ("nmet build dep", "unsat-dependency"), r"(?:[Uu]nmet build dependencies|unsat-dependency): (\S+)"
        ),
        FactRule("Depends: ", r"Depends: (\S+) .{0,100}?but it is not (?:installable|going to be installed)"),
        FactRule("(no such package)", r"^(\S+) \(no such package\)"),
        FactRule("target not found: ", r"^error: target not found: (\S+)"),
        FactRule("No matching distribution", r"No matching distribution found for ([\w.-]+)"),
        FactRule("No module named ", r"(?:Error|python[\d.]*): No module named '?([\w.]+)"),
        FactRule("Can't locate ", r"^Can't locate (\S+) in @INC"),
        FactRule("Can't load '", r"Can't load '([^']+)'"),
        FactRule("ackage '", r"No package '([^']+)' found|Package '([^']+)',.* not found"),
        FactRule("Could NOT find ", r"^(?!-- ).*?Could NOT find ([\w+-]+)"),
        FactRule(
            "package configuration file provided by",
            r'^Could not find a package configuration file provided by(?: "([^"]+)")?',
        ),
        FactRule(
            "ERROR: ",
            r"""ERROR: (?:Dependency|[\w+]+ (?:shared or static )?(?:library|header)) ["']([^"']+)["'] not found""",
        ),
        FactRule("Dependency lookup for ", r"ERROR: Dependency lookup for (\S+) .*failed"),
        FactRule("as a dependency", r"^error: failed to get `([^`]+)` as a dependency"),
        FactRule("error while loading shared", r"error while loading shared libraries: (\S+):"),
    ),
    "patch": (
        FactRule(("Hunk #", "hunk"), r"^Hunk #\d+ FAILED|^\d+ out of \d+ hunks? FAILED"),
        FactRule(
            ("does not apply", "find file to patch"),
            r"(?:Patch (\S+)|patch) does not apply|^can't find file to patch",
        ),
    ),
    "failed-test": (
        FactRule(("FAILED ", "ERROR "), r"^(?:FAILED|ERROR) (\S+\.py\S*)"),
        FactRule("FAIL: ", r"^(?:--- )?FAIL: (\S+)"),
        FactRule("Test ", r"Test +#\d+: (\S+) \.*\s*(?:\*\*\*|Subprocess aborted)"),
        FactRule(" FAIL ", r"^\d+/\d+ (.+?) +FAIL +\d"),
        FactRule("... FAILED", r"^test (\S+) \.\.\. FAILED"),
        FactRule("  FAILED  ", r"FAILED  \] (\w+[./]\S+)"),
        FactRule("Failed test", r"^#\s+Failed test"),
    ),
    "packaging": (
        FactRule(
            "error: ",
            r"^error: (?:(?:(?:File|Directory) not found|Bad file): ([^\s:]+)|Installed \(but unpackaged\) file)",
        ),
        FactRule(("dh_", "dpkg-gensymbols"), r"^(?:dh_(?:install\w*|missing)|dpkg-gensymbols): error: "),
        FactRule("is missing dependencies", r"^Package (\S+) is missing dependencies for the following"),
        FactRule("QA Issue: ", r"^ERROR: .*QA Issue: "),
    ),
    "out-of-memory": (
        FactRule(
            ("Out of memory", "Cannot allocate memory", "OOMKilled"),
            r"Out of memory: Kill|: Cannot allocate memory|OOMKilled",
        ),
    ),
    "timeout": (
        FactRule(
            (
                "imeout",
                "timed out",
                "took longer",
                "maximum execution",
                "inactivity",
                "to be stuck",
                "any output",
            ),
            r"(?i)exceeded (?:the maximum execution time|timeout)|(?:build|job|action .*) (?:has )?timed out"
            r"|execution took longer than|minutes of inactivity|Job seems to be stuck|elapsed without any output",
        ),
    ),
    "network": (
        FactRule(
            ("resolv", "name resolution", "Network is unreachable"),
            r"(?:Could not|[Uu]nable to) resolve host|Temporary failure (?:resolving|in name resolution)"
            r"|Network is unreachable",
        ),
        FactRule(
            ("curl: (", "ERROR 40", "Failed to fetch"), r"^curl: \(\d+\) |\bERROR 40\d: |^E: Failed to fetch "
        ),
    ),
    "missing-program": (
        FactRule("not found", r"(?:^|: )([\w./+-]+): (?:[Cc]ommand )?not found$"),
        FactRule("make", r"^g?make(?:\[\d+\])?: ([\w./+-]+): No such file or directory$"),
        # Go's os/exec, which Arduino's builder and container runtimes use.
        FactRule(
            ("file does not exist", "executable file not found"),
            r'([\w.+-]+)": (?:file does not exist|executable file not found)',
        ),
        # rustc and the cc crate.
        FactRule(
            ("` not found", "Failed to find tool"),
            r"^error: linker `([^`]+)` not found|Failed to find tool\. Is `([^`]+)` installed",
        ),
        FactRule("Could not find any Python", r"Error: Could not find any (Python) installation"),
        FactRule("ERROR: Program ", r"ERROR: Program '([^']+)' not found"),
    ),
}
_COMPLETED_STAGE = FactRule(
    (
        "config.status: creating",
        "-- Configuring done",
        "Build targets in project",
        "Executing(%",
        "Successfully installed",
    ),
    r"^(?:config\.status: creating|-- Configuring done|Build targets in project|Executing\(%|Successfully installed)",
)
_RESOURCE_KINDS: tuple[ExternalCauseKind, ...] = ("disk-full", "out-of-memory")
_CONFIGURE_KINDS: tuple[ExternalCauseKind, ...] = ("disk-full", "missing-dependency", "missing-program")
# Builds often continue after these, so they explain only a report that follows closely.
_TOLERATED_KINDS: tuple[ExternalCauseKind, ...] = ("network", "missing-program")
# One of the last lines of a failed build, whichever tool printed it.
_FINAL_FAILURE = LazyPattern(
    r"(?i:\b(?:build|compilation|command|job|configuration|installation|task|step)(?: has)? (?:failed|stopped)\b)"
    r"|(?i:\bfailed to (?:build|compile|install|emerge)\b)"
    r"|(?i:\b(?:exit(?:ed)?(?: with)?(?: exit)?|non-zero exit) (?:code|status):? '?[1-9])"
    r"|\*\*\* .*(?:Error \d+|Stop\.)$|^Finished: FAILURE|\[FAILED\]|BUILD FAILURE|errors occurred!|oe_runmake failed"
    r"|^Status: (?:attempted|failed|given-back)|failed \"build |^(?:=+>|>>>) E(?:RROR|rror): "
    r"|^gyp ERR! not ok|^A complete log of this run can be found|^#=== ERROR while "
    r"|^Error compiling for board |^Compilation error: |^Error during build: |failed with: [A-Z_]+$"
    r"|^Error! Bad return status |^READ THIS: |^\S+: (?:line )?\d+: \w+: (?:unbound variable|parameter not set)$"
    r"|^=+ .*\b[1-9]\d* (?:failed|errors?)\b|\b[1-9]\d* tests? failed"
)
# CMake's, BitBake's or pip's report of a script that it ran, whose own error precedes.
_CHILD_PROCESS_FAILURE = LazyPattern(
    r"execute_process failed|command failed with return code|^ERROR: (?:Task |Failed building wheel)"
    r"|^metadata-generation-failed"
)
# These reports of make and rpmbuild name no cause at all.
_BARE_REPORT = LazyPattern(r"\*\*\*|Bad exit status")
# As Perl and the devicetree parsers print it.
_SCRIPT_LOCATION = LazyPattern(
    r"(?: at|^devicetree error:|^(?:Lexical e|E)rror:) (\S+?)(?: line |:)(\d{1,9})(?:\.$| \(column|\.\d+-)"
)
_CHECK = LazyPattern(r"checking |Checking .*\.\.\.")
_COMPLAINT = LazyPattern(
    r"(?i)\b(?:cannot|can't|could not|couldn't|unable to|not found|no such file"
    r"|is required|you need|you must|is not a)\b"
)
_PROGRAM_COMPLAINT = LazyPattern(r"(?i)[\w./+-]+: (?:can't|could not|couldn't) ")
_MAX_CONFIGURE_MESSAGE_LINES = 6


def find_final_failure(index: FactIndex) -> LogFailure | None:
    """Return a failure if the log's last lines report one and no report of success follows it."""
    first_line = max(1, index.line_count - _FINAL_LINES + 1)
    lines = {
        line: text for line, text in enumerate(index.read_lines(first_line, _FINAL_LINES), first_line) if text
    }
    failure = None
    for line, text in lines.items():
        is_last = line == max(lines) and not is_probe(text.partition(":")[0])
        # A hint may follow a builder's own error.
        is_builder_error = line in list(lines)[-_MAX_HINT_LINES - 1 :] and " ERROR: " in f" {text}"
        text = text.strip()[:_MAX_MESSAGE_CHARACTERS]
        if any(phrase.decode() in text for phrase in SUCCESS_PHRASES):
            failure = None
        elif failure is None and (
            _FINAL_FAILURE.search(text) or is_builder_error or (is_last and _is_error(text))
        ):
            failure = LogFailure(kind="other", diagnostics=[_create_diagnostic(text)], line=line)
    return _find_unlabelled_configure_error(lines) or failure


def _find_unlabelled_configure_error(lines: dict[int, str]) -> LogFailure | None:
    """An old configure script may print its own message after a check, and exit."""
    check_line = max((line for line, text in lines.items() if _CHECK.match(text)), default=None)
    following = [
        line for line, text in lines.items() if check_line and line > check_line and text.strip("* ")
    ]
    is_framed = all(lines[line].startswith("*") for line in following)
    if not following or (len(following) > _MAX_CONFIGURE_MESSAGE_LINES and not is_framed):
        return None
    message = lines[following[0]].strip("*! \t")[:_MAX_MESSAGE_CHARACTERS]
    if not _COMPLAINT.search(message) or any("warning" in lines[line].lower() for line in following):
        return None
    error = Diagnostic(severity="error", message=message, kind="configure")
    return LogFailure(kind="configure", phase="configure", diagnostics=[error], line=following[0])


def add_external_cause(failure: LogFailure, index: FactIndex) -> None:
    """Set `failure.external_cause`. For kind "other", its message also becomes the first diagnostic."""
    kinds = {"other": tuple(_RULES), "configure": _CONFIGURE_KINDS}.get(failure.kind, _RESOURCE_KINDS)
    for kind in kinds:
        is_distant = failure.kind == "other" and kind not in _TOLERATED_KINDS
        first_line = failure.line - (_MAX_LINES_TO_REPORT if is_distant else _NEARBY_LINES)
        # A configure step reports optional dependencies that are missing before its error, too.
        first_line = failure.line - 1 if failure.kind == "configure" and kind != "disk-full" else first_line
        matches = [
            match
            for rule in _RULES[kind]
            for match in index.find_all(rule)
            if first_line <= match.line <= failure.line + _NEARBY_LINES
        ]
        if failure.kind == "other" and kind not in _RESOURCE_KINDS:
            matches = [match for match in matches if not _is_followed_by_progress(index, match, failure.line)]
        if matches:
            _set_cause(failure, kind, min(matches, key=lambda match: match.line))
            return
    message = failure.diagnostics[0].message.removeprefix("error: ")
    is_relayed = failure.kind in ("configure", "other") and _CHILD_PROCESS_FAILURE.search(message)
    if failure.kind == "other" and LEADING_REPORT.match(failure.diagnostics[0].message):
        _prepend_replayed_error(failure, index)
    elif is_relayed or (failure.kind == "other" and not PROGRAM_ERROR.search(message)):
        _prepend_program_error(failure, index)


def _is_followed_by_progress(index: FactIndex, match: RuleMatch, failure_line: int) -> bool:
    """Return whether a build stage completed after `match`, which was therefore not fatal."""
    return any(match.line < stage.line < failure_line for stage in index.find_all(_COMPLETED_STAGE))


def _set_cause(failure: LogFailure, kind: ExternalCauseKind, match: RuleMatch) -> None:
    message = match.groups.string[:_MAX_MESSAGE_CHARACTERS]
    subject = next(filter(None, match.groups.groups()), None)
    failure.external_cause = ExternalCause(kind, message, match.line, subject)
    if failure.kind == "other":
        others = [each for each in failure.diagnostics if each.message != message]
        failure.diagnostics = [_create_diagnostic(message), *others]


def _is_error(text: str) -> bool:
    patterns = (PROGRAM_ERROR, *(rule.pattern for rules in _RULES.values() for rule in rules))
    return any(pattern.search(text) for pattern in patterns)


def _prepend_replayed_error(failure: LogFailure, index: FactIndex) -> None:
    """Put the first error in the output below a leading report, or else above it, before that report."""
    lines = (
        text.strip()[:_MAX_MESSAGE_CHARACTERS] for text in index.read_lines(failure.line + 1, _NEARBY_LINES)
    )
    # Lines with these labels are the build tool's further reports.
    errors = (
        text for text in lines if PROGRAM_ERROR.search(text) and not text.startswith(("error: ", "ERROR: "))
    )
    if message := next(errors, None):
        failure.diagnostics.insert(0, _create_diagnostic(message))
    else:
        _prepend_program_error(failure, index)


def _prepend_program_error(failure: LogFailure, index: FactIndex) -> None:
    """Put the first error directly above a build tool's report before that report, which names no cause."""
    first_line = max(1, failure.line - MAX_LINES_TO_PROGRAM_ERROR)
    lines = [
        text.strip()[:_MAX_MESSAGE_CHARACTERS]
        for text in index.read_lines(first_line, failure.line - first_line)
    ]
    lines = [text for text in lines if not LEADING_REPORT.match(text)]
    is_bare_report = _BARE_REPORT.search(failure.diagnostics[0].message) is not None
    complaints = (text for text in lines if is_bare_report and _PROGRAM_COMPLAINT.match(text))
    if message := select_program_error(lines, is_bare_report) or next(complaints, None):
        failure.diagnostics.insert(0, _create_diagnostic(message))


def _create_diagnostic(message: str) -> Diagnostic:
    location = _SCRIPT_LOCATION.search(message)
    file, line = (location[1], int(location[2])) if location else (None, None)
    return Diagnostic(severity="error", message=message, kind="driver", file=file, line=line)
