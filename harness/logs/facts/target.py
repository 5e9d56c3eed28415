"""The target platform of the failing build.

A log mentions several platforms. The failing command has priority, then the configuration of the build,
then the machine that ran it.
"""

import re
from collections import Counter
from collections.abc import Sequence

from harness.compilers.invocation import CompilerInvocation
from harness.compilers.targets import find_target
from harness.core.lazy_patterns import LazyPattern
from harness.logs.facts import target_rules as rules
from harness.logs.facts.failure_context import FailureContext
from harness.logs.facts.index import FactIndex
from harness.logs.facts.triples import ARCHITECTURE, TRIPLE, is_sdk_triple, parse_driver_triple
from harness.logs.model import Fact, LogFailure, LogReport

_UNSUPPORTED_SYSTEMS = {
    "darwin": "macOS", "apple": "Apple platforms", "android": "Android", "msvc": "Windows with MSVC",
    "freebsd": "FreeBSD", "netbsd": "NetBSD", "openbsd": "OpenBSD", "cygwin": "Cygwin", "solaris": "Solaris",
    "wasm": "WebAssembly",
}  # fmt: skip
_SYSTEMS_BY_PLATFORM = {
    "macOS": "apple-darwin", "Android": "linux-android", "Windows with MSVC": "pc-windows-msvc",
    "FreeBSD": "unknown-freebsd",
}  # fmt: skip
# The names that triples use, except Apple's.
_CPUS_BY_ALIAS = {"x64": "x86_64", "amd64": "x86_64", "x86": "i686", "arm64": "aarch64"}
_TRIPLE_PREFIX = LazyPattern(rf"{TRIPLE}(?![a-z])")
# A directory of the toolchain. /usr/include/TRIPLE is not one: a cross build may include it by mistake.
_TOOLCHAIN_PATH = LazyPattern(
    rf"/gcc(?:-cross)?/{TRIPLE}[\d.]*/|/{TRIPLE}/(?:sysroot|sys-root|libc|include|bin)/"
    rf"|(?:^|/){TRIPLE}-\w[\w+.-]*: |/(avr)/(?:include|bin)/|^(avr)-g"
)
_HOST_GCC = LazyPattern(r"(?:/usr/bin/|/bin/)?(?:gcc|g\+\+|gfortran|cc|c\+\+)(?:-\d+)?$")
# A package of BitBake, Buildroot or OpenWrt for the build machine. GCC's also builds libraries for the target.
_HOST_PACKAGE = LazyPattern(r"-native-|^host-(?!gcc)|^tools/")
FOREIGN_OBJECT = LazyPattern(r"wrong format|format not recognized|in generic ELF|is incompatible with")


def normalize_target_name(name: str, flags: Sequence[str] = ()) -> str:
    """Return xrepro's name for the target, or `name` itself if xrepro has no such target."""
    target = find_target(name, flags) or find_target(f"linux-{name}")
    return target.name if target else name


def rejects_foreign_objects(failure: LogFailure) -> bool:
    """Return whether a linker for one architecture got the objects of another."""
    return any(FOREIGN_OBJECT.search(error.message) for error in failure.diagnostics)


def find_logged_target(index: FactIndex, failure: LogFailure | None, context: FailureContext) -> Fact | None:
    """Return the triple or architecture as the log prints it."""
    if failure and context.driver:
        argv = failure.argv or [context.driver]
        if fact := _find_in_command(argv, failure.command_line or failure.line):
            return _complete_target(index, fact)
    if failure and _is_host_build(index, failure, context):
        fact = _find_in_paths(failure, context)
        fact = fact or index.find_fact(
            (*rules.BUILD_MACHINE_RULES, *rules.DECLARED_RULES, *rules.MACHINE_RULES)
        )
    else:
        fact = index.find_fact(rules.CONFIGURED_RULES[:2]) or _find_in_paths(failure, context)
        fact = fact or index.find_fact((*rules.CONFIGURED_RULES, *rules.CROSS_RULES, *rules.DECLARED_RULES))
        fact = fact or _find_frequent_triple(index, is_sdk=True)
        fact = fact or index.find_fact((*rules.YOCTO_RULES, *rules.MACHINE_RULES))
        fact = fact and _complete_target(index, fact)
    return fact or _find_frequent_triple(index, is_sdk=False) or index.find_fact(rules.LAST_RESORT_RULES)


def _is_host_build(index: FactIndex, failure: LogFailure, context: FailureContext) -> bool:
    """Return whether the failing step builds for the build machine, which a cross build does for its tools."""
    if rejects_foreign_objects(failure):
        return False
    if failure.argv:
        return _HOST_GCC.match(context.driver) is not None
    # Without a command, a linker's error still begins with the linker's path.
    if context.error_line.startswith("/usr/bin/ld"):
        return True
    reports = index.find_all(rules.FAILED_PACKAGE)
    return bool(reports) and all(_HOST_PACKAGE.search(each.groups[1] or each.groups[2]) for each in reports)


def _complete_target(index: FactIndex, fact: Fact) -> Fact:
    """An SDK's short or glibc names, such as `arm-linux` in Buildroot, hide the C library of its directories."""
    cpu, _, system = fact.value.partition("-")
    if system not in ("", "linux", "openwrt-linux", "openwrt-linux-gnu"):
        return fact
    complete = index.find_fact(rules.OPENWRT_RULES) or _find_frequent_triple(index, is_sdk=True)
    return complete if complete and complete.value.partition("-")[0] == cpu else fact


def find_unsupported_platform(index: FactIndex, target: Fact | None) -> Fact | None:
    if target and "-" in target.value:
        names = (name for keyword, name in _UNSUPPORTED_SYSTEMS.items() if keyword in target.value)
        return next((Fact(name, target.line) for name in names), None)
    return index.find_fact(rules.PLATFORM_RULES)


def resolve_target(target: Fact, report: LogReport, failure: LogFailure | None) -> Fact:
    """Complete a bare architecture with the system that the log shows, and normalize the name."""
    name, platform, distribution = target.value, report.unsupported_platform, report.distribution
    if "-" not in name and platform:
        system = _SYSTEMS_BY_PLATFORM[platform.value]
        cpu = name if (name, platform.value) == ("arm64", "macOS") else _CPUS_BY_ALIAS.get(name, name)
        name = f"{cpu}-{system}" + ("eabi" if platform.value == "Android" and cpu.startswith("arm") else "")
    elif "-" not in name and distribution and distribution.value.startswith("alpine"):
        name = f"{name}-linux-musl" + ("eabihf" if name.startswith(("armv", "armhf")) else "")
    argv = (failure and failure.argv) or []
    name = normalize_target_name(name, argv)
    if name == "aarch64" and any("sbsa-linux" in argument for argument in argv):
        name = "aarch64-sbsa"
    return Fact(name, target.line)


def _find_in_command(argv: list[str], line: int) -> Fact | None:
    invocation = CompilerInvocation.parse(argv)
    for argument in reversed(invocation.select("target")):
        if match := _TRIPLE_PREFIX.match((argument.value or "")[:200]):
            return Fact(match[1], line)
    if "-arch" in argv[:-1] and re.fullmatch(ARCHITECTURE, name := argv[argv.index("-arch") + 1]):
        # Apple's compilers select the architecture this way.
        return Fact(f"{name}-apple-darwin", line)
    programs = (invocation.program, invocation.get_value("-ccbin", "--compiler-bindir") or "")
    triple = next(filter(None, map(parse_driver_triple, programs)), None)
    return Fact(triple, line) if triple else None


def _find_in_paths(failure: LogFailure | None, context: FailureContext) -> Fact | None:
    match = next(filter(None, map(_TOOLCHAIN_PATH.search, context.paths)), None)
    return Fact(next(filter(None, match.groups())), failure.line) if failure and match else None


def _find_frequent_triple(index: FactIndex, is_sdk: bool) -> Fact | None:
    """Return the most frequent triple: of the SDKs' in a path or program name, or else of all others."""
    facts = [
        match.to_fact()
        for match in index.find_all(rules.ANY_TRIPLE)
        if is_sdk_triple(match.groups[1]) == is_sdk
        and (not is_sdk or re.match(r"/|-(?:gcc|g\+\+|\w+: )", match.groups.string[match.groups.end() :]))
    ]
    counts = Counter(fact.value for fact in facts)
    return max(facts, key=lambda fact: counts[fact.value], default=None)
