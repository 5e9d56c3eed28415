"""The family, version and vendor of the compiler that failed.

A log names many compilers: the host's, the image's, a test's. The failing command and its diagnostics have
priority, then the output of the configure step, then lists of installed packages.
"""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from harness.compilers.drivers import identify_driver
from harness.core.lazy_patterns import LazyPattern
from harness.logs.facts import compiler_rules as rules
from harness.logs.facts.failure_context import FailureContext
from harness.logs.facts.index import FactIndex, FactRule, RuleMatch
from harness.logs.facts.packages import VERSION, find_package_version
from harness.logs.facts.triples import TRIPLE, is_sdk_triple, parse_driver_triple
from harness.logs.model import Fact, LogCompiler, LogFailure, LogReport
from harness.logs.paths import get_base_name

# Output that only one family prints. Both accept the other's names: `gcc` runs clang on macOS and Termux.
_DIALECTS = {
    "clang": LazyPattern(
        r"(?m)^\s*(?:\d+ warnings? and )?\d+ errors? generated|\[-Werror,-W|note: expanded from macro"
        r"|error: (?:use of undeclared identifier|call to undeclared|no (?:member|type"
        r"|template) named '\w+'(?: in (?:namespace|the)|$)"
        r"|'[^']+' file not found|linker command failed with)|^\s*\S*clang[\w+.-]*: (?:fatal )?error: "
    ),
    "gcc": LazyPattern(
        r"(?m): In (?:\w+ ){0,3}(?:function|constructor|destructor|instantiation of) ['‘]|\[-Werror=|\[-fpermissive\]"
        r"|^\s*(?:compilation terminated|collect2(?:\.exe)?: |cc1\w*: |\S*g(?:cc|\+\+)[\w.-]*: (?:fatal "
        r"|internal compiler )?error: )"
        r"|first use in this function|was not declared in this scope|does not name a type|error: .*‘"
        r"|note: in expansion of macro"
    ),
}
_DIALECT_LINES = 60
_VENDOR = LazyPattern(r"(?i)red hat|[a-z][\w-]+")
_GCC_DIRECTORY = LazyPattern("|".join(rules.GCC_DIRECTORIES))
_CLANG_DIRECTORY = LazyPattern(rules.CLANG_DIRECTORY)
# clang uses GCC's C++ library and startup files, but never GCC's built-in headers. It reaches the C++ library
# by a relative path from GCC's directory.
_GCC_ONLY_HEADER = LazyPattern(r"^[^+]*\.h$|^(?!.*/\.\./)\S*/include/c\+\+/\d")
# GCC links each option in a diagnostic to the manual of its own release.
_GCC_MANUAL_URL = LazyPattern(rf"gcc\.gnu\.org/onlinedocs/gcc-{VERSION}/")
# A directory that no distribution or package manager installs compilers in.
_UNMANAGED_DIRECTORY = LazyPattern(r"(?!/(?:s?bin|nix|gnu)/|.*/usr/(?:s?bin|lib)|.*-(?:conda|pc-))/")
_BANNER_TARGET = LazyPattern(rf"Target: {TRIPLE}")
# `gcc -v` prints its target this many lines above its version at most; clang prints it on the next line.
_MAX_LINES_TO_BANNER = 5
_MAX_EXAMINED_BANNERS = 5


def find_compiler(
    index: FactIndex,
    report: LogReport,
    failure: LogFailure | None,
    context: FailureContext,
    logged_target: Fact | None,
) -> LogCompiler | None:
    """Return None unless the log shows the family. `report` supplies the packages and the target."""
    driver = get_base_name(context.driver)
    identity = identify_driver(driver)
    driver_family = identity.family if identity else None
    if not driver_family and (other := index.find_nearest(rules.OTHER_FAMILY)):
        return LogCompiler(other.groups[1].lower(), other.groups[2], other.line)
    if failure and failure.argv and (identity is None or identity.is_foreign):
        # Compilers derived from GCC or clang print the same diagnostics, so those prove nothing here.
        return None
    family = _infer_family(index, failure, driver_family)
    from_failure = list(_iterate_failure_candidates(index, failure, context, family)) if failure else []
    family = from_failure[0].family if from_failure else family
    families = [family] if family else ["gcc", "clang"] if failure else list(rules.BANNER_RULES)
    is_sdk = (logged_target is not None and is_sdk_triple(logged_target.value)) or bool(
        parse_driver_triple(driver) and _UNMANAGED_DIRECTORY.match(context.driver)
    )
    best = None
    for candidate in _iterate_candidates(index, report, families, from_failure, driver, is_sdk):
        # A directory or a driver's name may give only the major version: prefer a consistent longer one.
        if best is None or (
            candidate.family == best.family and f"{candidate.version}".startswith(f"{best.version}.")
        ):
            best = candidate
        if f"{best.version}".count(".") >= 2:
            break
    if best is None:
        return LogCompiler(family, None, failure.command_line or failure.line) if family and failure else None
    is_apple = (
        best.family == "clang" and (platform := report.unsupported_platform) and platform.value == "macOS"
    )
    return replace(best, vendor=_find_vendor(index, best) or ("apple" if is_apple else None))


def _infer_family(index: FactIndex, failure: LogFailure | None, driver_family: str | None) -> str | None:
    if failure is None or failure.kind in ("configure", "other"):
        return None
    if failure.kind == "panic" or failure.crate or (failure.source or "").endswith(".rs"):
        return "rustc"
    if driver_family == "clang":
        return driver_family
    lines = index.read_lines(max(1, failure.line - 1), _DIALECT_LINES)
    text = "\n".join(line[:500] for line in lines)
    positions = {
        family: match.start() for family, pattern in _DIALECTS.items() if (match := pattern.search(text))
    }
    return min(positions, key=positions.__getitem__, default=driver_family)


def _iterate_failure_candidates(
    index: FactIndex, failure: LogFailure, context: FailureContext, family: str | None
) -> Iterator[LogCompiler]:
    """Yield the versions in the failing driver's name and directory, and in the paths of its diagnostics."""
    driver = identify_driver(context.driver)
    driver_line = failure.command_line or failure.line
    if driver and driver.family and driver.family == family and driver.version:
        yield LogCompiler(driver.family, driver.version, driver_line)
    for text, line in ((context.driver, driver_line), *((path, failure.line) for path in context.paths)):
        path = text.replace("\\", "/")
        if family in (None, "clang") and (match := _CLANG_DIRECTORY.search(path)):
            yield LogCompiler("clang", match[1], line)
        if family == "gcc" or (family is None and _GCC_ONLY_HEADER.search(path)):
            # The last directory is the most specific: a distributor's may have its own version number.
            for match in reversed(list(_GCC_DIRECTORY.compiled.finditer(path))):
                yield LogCompiler("gcc", next(filter(None, match.groups())), line)
    raw_line = b"".join(index.read_raw_lines(failure.line, 1)).decode(errors="replace")
    if match := _GCC_MANUAL_URL.search(raw_line):
        yield LogCompiler("gcc", match[1], failure.line)


def _iterate_candidates(
    index: FactIndex,
    report: LogReport,
    families: list[str],
    from_failure: list[LogCompiler],
    driver: str,
    is_sdk: bool,
) -> Iterator[LogCompiler]:
    """Yield statements of the version in descending reliability. An SDK excludes the host's compiler."""
    yield from from_failure
    if "gcc" in families:
        for match in reversed(index.find_all(rules.GCC_BANNER)):
            program = match.groups["program"]
            if program == driver or (is_sdk and parse_driver_triple(program)):
                yield _create_compiler("gcc", match)
        yield from _iterate_matches(index, "gcc", rules.SDK_RULES if is_sdk else ())
    for family in families:
        yield from _iterate_matches(index, family, rules.CONFIGURED_RULES[family])
    for family in families:
        for rule in rules.BANNER_RULES[family]:
            for match in index.find_by_distance(rule)[: _MAX_EXAMINED_BANNERS if is_sdk else None]:
                if not is_sdk or _is_sdk_banner(index, match):
                    yield _create_compiler(family, match)
    for family in () if is_sdk else families:
        prefixes = ("gcc_impl_", "gxx_impl_", "gcc-") if family == "gcc" else (family.removesuffix("c"),)
        if fact := find_package_version(report, prefixes, from_failure[0].version if from_failure else None):
            yield LogCompiler(family, fact.value, fact.line)
        yield from _iterate_matches(index, family, rules.INSTALLED_RULES[family])
    if families in (["gcc"], ["clang"]):
        yield from _iterate_matches(index, families[0], rules.VERSION_RULES)
    if families == ["gcc"] or (families == ["gcc", "clang"] and not index.find_all(rules.CLANG_MENTION)):
        for rule in rules.GCC_PATH_RULES:
            for match in index.find_by_distance(rule):
                if is_sdk_triple(match.groups.groupdict().get("triple", "")) == is_sdk:
                    yield _create_compiler("gcc", match)
    for family in () if is_sdk else families:
        yield from _iterate_matches(index, family, rules.NAME_RULES[family])


def _iterate_matches(index: FactIndex, family: str, fact_rules: Iterable[FactRule]) -> Iterator[LogCompiler]:
    return (_create_compiler(family, match) for rule in fact_rules for match in index.find_by_distance(rule))


def _create_compiler(family: str, match: RuleMatch) -> LogCompiler:
    return LogCompiler(family, match.to_fact().value, match.line)


def _is_sdk_banner(index: FactIndex, banner: RuleMatch) -> bool:
    if banner.groups.string.startswith("Android "):
        return True
    is_clang = "clang" in banner.groups[0]
    first_line = banner.line if is_clang else max(1, banner.line - _MAX_LINES_TO_BANNER)
    lines = index.read_lines(first_line, 2 if is_clang else banner.line - first_line)
    return any(is_sdk_triple(match[1]) for match in map(_BANNER_TARGET.search, lines) if match)


def _find_vendor(index: FactIndex, compiler: LogCompiler) -> str | None:
    for rule in rules.BANNER_RULES[compiler.family] if compiler.family != "rustc" else ():
        for match in reversed(index.find_all(rule)):
            is_same = f"{match.groups['version']}.".startswith(f"{compiler.version}.")
            if is_same and (vendor := _VENDOR.search((match.groups["vendor"] or "").replace("GCC)", ""))):
                if vendor[0] != "GCC":
                    return vendor[0].lower()
                # Red Hat's banner is "gcc (GCC) 14.2.1 20240912 (Red Hat 14.2.1-3)".
                if "(Red Hat " in match.groups.string:
                    return "red hat"
    return None
