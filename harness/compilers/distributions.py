"""The options that Linux distributions build into their GCC, which no command line shows.

They are expressed as a GCC specs file. The driver then evaluates each condition (such as "only when
optimizing") against the real command line, and passes the defaults before the user's own options.

References: debian/rules.defs and gcc-distro-specs.diff of Debian's gcc packages, which build Ubuntu's too;
the patches in Alpine's main/gcc; Gentoo's toolchain.eclass. Fedora passes its flags on the command line.
"""

import re
from typing import NamedTuple

from harness.compilers.detection import Compiler
from harness.compilers.targets import Target
from harness.core.versions import parse_version

DISTRIBUTIONS = ("ubuntu", "debian", "fedora", "alpine", "gentoo")
SPECS_FILE_NAME = "distribution.specs"

_CODENAMES = {
    "trusty": "ubuntu 14.04", "xenial": "ubuntu 16.04", "bionic": "ubuntu 18.04", "focal": "ubuntu 20.04",
    "jammy": "ubuntu 22.04", "kinetic": "ubuntu 22.10", "lunar": "ubuntu 23.04", "mantic": "ubuntu 23.10",
    "noble": "ubuntu 24.04", "oracular": "ubuntu 24.10", "plucky": "ubuntu 25.04", "questing": "ubuntu 25.10",
    "resolute": "ubuntu 26.04",
    "stretch": "debian 9", "buster": "debian 10", "bullseye": "debian 11", "bookworm": "debian 12",
    "trixie": "debian 13", "forky": "debian 14",
}  # fmt: skip
# The first release whose default GCC has at least this major version, for a distribution without a release.
_RELEASES_BY_GCC: dict[str, dict[int, tuple[int, ...]]] = {
    "ubuntu": {13: (24, 4), 10: (22, 4), 8: (20, 4), 0: (18, 4)},
    "debian": {13: (13,), 0: (12,)},
}
_STACK_CLASH_ARCHITECTURES = ("x86_64", "i686", "aarch64", "powerpc64", "powerpc64le", "s390x")
_TIME64_ARCHITECTURES = ("arm", "hppa", "m68k", "mips", "mipsel", "powerpc", "sh4")
_NO_STACK_PROTECTOR_ARCHITECTURES = ("alpha", "hppa", "m68k")
_C_FAMILY_INPUT = ",c|,c++|,c-header|,c++-header|,cpp-output|,c++-cpp-output"
# The warnings that an explicit -Wformat enables, and a compiler that merely initializes it to 1 does not.
_IMPLIED_BY_FORMAT = (
    "nonnull format-contains-nul format-extra-args format-zero-length format-overflow format-truncation"
)


class DistributionDefaults(NamedTuple):
    # To be placed directly after the C or C++ driver.
    arguments: tuple[str, ...]
    # The content of each file that `arguments` refers to, by file name.
    files: dict[str, str]


class _Specs(NamedTuple):
    """Additions to three of GCC's spec strings."""

    cpp: list[str]
    cc1: list[str]
    link: list[str]


def parse_distribution(text: str) -> str:
    """Normalize "Ubuntu 24.04.1 LTS" or "noble" to "ubuntu 24.04". Raise ValueError(cause, hint)."""
    tokens = [
        token for token in re.split(r"[\s:/_()-]+", text.strip().lower()) if token not in ("", "linux", "lts")
    ]
    if (
        len(tokens) in (1, 2)
        and (release := _CODENAMES.get(tokens[-1]))
        and release.startswith(tuple(tokens[:-1]) or "")
    ):
        return release
    match = re.fullmatch(r"([a-z]+) ?(?:v?(\d{1,4})(\.\d{1,2})?(?:\.\d+)?)?", " ".join(tokens))
    if match is None or match[1] not in DISTRIBUTIONS or (match[1] == "ubuntu" and match[2] and not match[3]):
        raise ValueError(
            f"invalid distribution '{text}'",
            f"Use one of {', '.join(DISTRIBUTIONS)}, with an optional release, such as 'ubuntu 24.04'.",
        )
    minor = "" if match[1] == "debian" else match[3] or ""
    return f"{match[1]} {match[2] or ''}{minor}".strip()


def get_distribution_defaults(
    distribution: str, target: Target, compiler: Compiler, directory: str
) -> DistributionDefaults:
    """Return what makes an upstream `compiler` behave like that of `distribution`, with files in `directory`."""
    if compiler.name != "gcc" or target.os != "linux":
        return DistributionDefaults((), {})
    name, _, release_text = distribution.partition(" ")
    gcc_major = (*parse_version(compiler.version), 99)[0]
    release = tuple(parse_version(release_text)) or next(
        (release for major, release in _RELEASES_BY_GCC.get(name, {}).items() if gcc_major >= major), ()
    )
    specs = _Specs([], [], [])
    if name == "ubuntu":
        _add_ubuntu_defaults(specs, release, target, gcc_major)
    elif name == "debian":
        specs.cpp.extend(_list_time64_specs(target) if release >= (13,) else [])
        specs.link.extend([_negate_switches("fsanitize=*", "--as-needed")] if release >= (11,) else [])
    elif name in ("alpine", "gentoo"):
        _add_hardening_defaults(specs, gcc_major)
        specs.link.extend(["-z now", "--as-needed"] if name == "alpine" else [])
    if specs.cc1:
        specs.cc1[:] = [f"%{{{_C_FAMILY_INPUT}:{' '.join(specs.cc1)}}}"]
    text = "".join(f"*{key}:\n+ {' '.join(parts)}\n\n" for key, parts in specs._asdict().items() if parts)
    if not text:
        return DistributionDefaults((), {})
    return DistributionDefaults((f"-specs={directory}/{SPECS_FILE_NAME}",), {SPECS_FILE_NAME: text})


def _add_ubuntu_defaults(specs: _Specs, release: tuple[int, ...], target: Target, gcc_major: int) -> None:
    # Level 3 needs __builtin_dynamic_object_size, and glibc warns if GCC is older than 12.
    specs.cpp.append(_format_fortify_spec(3 if release >= (24, 4) and gcc_major >= 12 else 2))
    specs.cpp.extend(_list_time64_specs(target) if release >= (24, 4) else [])
    if target.architecture not in _NO_STACK_PROTECTOR_ARCHITECTURES:
        specs.cc1.append(_format_stack_protector_spec())
    specs.cc1.append(_negate_switches("Wformat Wformat=* Wno-format", "-Wformat -Wformat-security"))
    if release >= (19, 10) and gcc_major >= 8:
        if target.architecture in _STACK_CLASH_ARCHITECTURES:
            specs.cc1.append("-fstack-clash-protection")
        if target.architecture == "x86_64":
            # GCC rejects -fcf-protection together with retpolines.
            conflicts = "m16 m32 fcf-protection* mindirect-branch=* mfunction-return=*"
            specs.cc1.append(_negate_switches(conflicts, "-fcf-protection"))
    specs.link.extend(
        [
            _negate_switches("fsanitize=*", "--as-needed"),
            "-z relro",
            _negate_switches("shared static no-pie r", "-z now"),
        ]
    )


def _add_hardening_defaults(specs: _Specs, gcc_major: int) -> None:
    """Add the defaults that Alpine and Gentoo share."""
    implied = " ".join(f"-Wno-{name}" for name in _IMPLIED_BY_FORMAT.split()[: None if gcc_major >= 7 else 4])
    format_warnings = _negate_switches("Wall Wformat Wformat=*", f"-Wformat {implied}") + " -Wformat-security"
    specs.cpp.append(_format_fortify_spec(2))
    specs.cc1.extend(
        [
            _format_stack_protector_spec(),
            _negate_switches("Wno-format Wformat=0", format_warnings),
            "-Wtrampolines",
        ]
    )
    specs.link.append("-z relro")


def _format_fortify_spec(level: int) -> str:
    return (
        "%{O*:"
        + _negate_switches("O0 D_FORTIFY_SOURCE* U_FORTIFY_SOURCE", f"-D_FORTIFY_SOURCE={level}")
        + "}"
    )


def _format_stack_protector_spec() -> str:
    return _negate_switches(
        "fstack-protector* fno-stack-protector ffreestanding nostdlib", "-fstack-protector-strong"
    )


def _list_time64_specs(target: Target) -> list[str]:
    if target.architecture not in _TIME64_ARCHITECTURES or target.libc != "glibc":
        return []
    large_files = _negate_switches("D_FILE_OFFSET_BITS=* U_FILE_OFFSET_BITS", "-D_FILE_OFFSET_BITS=64")
    return [_negate_switches("D_TIME_BITS=* U_TIME_BITS", f"-D_TIME_BITS=64 {large_files}")]


def _negate_switches(switches: str, text: str) -> str:
    """Return a spec that expands to `text` unless the command line has one of `switches`."""
    for switch in reversed(switches.split()):
        text = f"%{{!{switch}:{text}}}"
    return text
