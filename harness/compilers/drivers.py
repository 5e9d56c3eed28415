"""The names of compiler drivers, and of the launchers that run them."""

import functools
from collections.abc import Sequence
from typing import Literal, NamedTuple

from harness.compilers.languages import Language
from harness.compilers.option_tables import OptionSyntax
from harness.core.lazy_patterns import LazyPattern

CompilerFamily = Literal["gcc", "clang", "rustc"]

# The program that each family installs for each language. The first is the family's main driver.
DRIVER_NAMES: dict[CompilerFamily, dict[Language, str]] = {
    "gcc": {"c": "gcc", "c++": "g++", "fortran": "gfortran"},
    "clang": {"c": "clang", "c++": "clang++"},
    "rustc": {"rust": "rustc", "cargo": "cargo"},
}
# The names by which a recipe's `command` refers to the drivers of its own toolchain.
GENERIC_DRIVER_NAMES: dict[Language, str] = {
    "c": "cc", "c++": "c++", "fortran": "gfortran", "cuda": "nvcc", "rust": "rustc", "cargo": "cargo",
}  # fmt: skip


class Driver(NamedTuple):
    # Without directory, prefix, version and suffix: "g++" for /usr/bin/aarch64-linux-gnu-g++-14.
    name: str
    # None for a linker or an assembler.
    language: Language | None
    # None if the name does not identify GCC, Clang or rustc: cc, mpicc, icx.
    family: CompilerFamily | None
    syntax: OptionSyntax
    # True for the compilers of other vendors, which no recipe can name.
    is_foreign: bool = False
    # The text before the name, which is usually a target triple.
    prefix: str = ""
    version: str = ""


def _define_drivers(
    names: str,
    language: Language | None,
    family: CompilerFamily | None = None,
    syntax: OptionSyntax = "gnu",
    *,
    is_foreign: bool = False,
) -> dict[str, Driver]:
    return {name: Driver(name, language, family, syntax, is_foreign) for name in names.split()}


_DRIVERS = {
    **_define_drivers("gcc xgcc", "c", "gcc"),
    **_define_drivers("g++ xg++", "c++", "gcc"),
    **_define_drivers("gfortran", "fortran", "gcc"),
    **_define_drivers("clang", "c", "clang"),
    **_define_drivers("clang++", "c++", "clang"),
    **_define_drivers("cc c89 c99 cpp mpicc h5cc h5pcc", "c"),
    **_define_drivers("c++ cxx mpicxx mpic++ mpiCC h5c++", "c++"),
    **_define_drivers("fc f77 f90 f95 mpif77 mpif90 mpifort h5fc", "fortran"),
    **_define_drivers("nvcc", "cuda", None, "nvcc"),
    **_define_drivers("rustc clippy-driver", "rust", "rustc", "rustc"),
    **_define_drivers("cargo", "cargo", "rustc", "cargo"),
    **_define_drivers("icc icx nvc emcc cl clang-cl tcc", "c", is_foreign=True),
    **_define_drivers("icpc icpx nvc++ em++ hipcc", "c++", is_foreign=True),
    **_define_drivers("flang ifort ifx nvfortran", "fortran", is_foreign=True),
    **_define_drivers("ld ld.bfd ld.gold ld.lld ld.mold mold", None, None, "ld"),
    **_define_drivers("as", None, None, "as"),
}
# Wrappers whose name contains that of the driver: Buildroot's, Bazel's and TensorFlow's.
_WRAPPERS = LazyPattern(r"(?:ccache_(\w+)|\w*?(gcc|clang|cc)_wrapper\w*|\w*wrapper_driver_is_not_g(cc))$")
_DECORATED_NAME = LazyPattern(
    r"(.*?)(?:-new|-mp)?(?:-?(\d[\d.]*?))?(?:-posix|-win32)?(?:\.(?:exe|sh|real|br_real|orig))?$"
)
_MAX_NAME_LENGTH = 120
_ASSIGNMENT = LazyPattern(r"[A-Za-z_]\w*=")
_LAUNCHER = LazyPattern(
    r"(?:s?ccache|distcc|icecc|buildcache|gomacc|rewrapper|env|exec|time|nice|command|xcrun|stdbuf"
    r"|(?:ba|da)?sh|[\w-]*libtool|doltcompile|depcomp|compile|clang-scan-deps(?:-\d+)?|cmake|ctest|python[\d.]*"
    r"|\w*[-_]launcher|launch-\w+)(?:\.exe)?$"
)


def get_program_name(path: str) -> str:
    """Return the last component of a POSIX or Windows `path`."""
    return path.rpartition("/")[2].rpartition("\\")[2]


@functools.lru_cache(maxsize=4096)
def identify_driver(program: str) -> Driver | None:
    """Identify `program` by its name. A make or shell variable such as `$(CXX)` is accepted too."""
    name = get_program_name(program).strip("${}()")
    if len(name) > _MAX_NAME_LENGTH or name.startswith("-"):
        return None
    if wrapper := _WRAPPERS.match(name.removesuffix(".sh")):
        name = wrapper[wrapper.lastindex or 0]
    decorated = _DECORATED_NAME.match(name)
    # The undecorated name comes first, because the digits of c99 and f95 are no version.
    candidates = [(name, ""), *([(decorated[1], decorated[2] or "")] if decorated else [])]
    for stem, version in candidates:
        parts = stem.split("-")
        for start in range(len(parts)):
            base_name = "-".join(parts[start:])
            if driver := _DRIVERS.get(base_name) or _DRIVERS.get(base_name.lower()):
                return driver._replace(prefix="-".join(parts[:start]), version=version)
    return None


def get_driver_language(program: str) -> Language | None:
    """Return the language of a driver that a recipe can name; None for any other program."""
    driver = identify_driver(program)
    return driver.language if driver and not driver.is_foreign else None


def is_launcher(program: str) -> bool:
    """Return whether `program` runs a command given in its arguments, as ccache, env and libtool do."""
    name = get_program_name(program)
    return len(name) <= _MAX_NAME_LENGTH and _LAUNCHER.match(name) is not None


def is_assignment(argument: str) -> bool:
    """Return whether `argument` has the form NAME=VALUE."""
    return _ASSIGNMENT.match(argument) is not None


def strip_launchers(argv: Sequence[str]) -> list[str]:
    """Remove the leading environment assignments, launchers and launcher options from `argv`."""
    is_launched = False
    for index, argument in enumerate(argv):
        if is_launcher(argument):
            is_launched = True
        elif not is_assignment(argument) and not (is_launched and argv[index - 1] == "--tag"):
            if not is_launched or identify_driver(argument):
                return list(argv[index:])
            # A launcher's own options may have values (`nice -n 5`, `cmake -E env`); a program may be unknown.
            if not argument.startswith("-") and not argv[index - 1].startswith("-"):
                return list(argv[index:])
    return []
