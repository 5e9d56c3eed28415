"""Programs that run on the build machine: their Debian packages, and the links that dpkg would create."""

import re
from collections.abc import Iterable

from harness.jobs.lockfile import Package

# Tool name to Debian package. Debian also builds a library from several of these source packages,
# but in a recipe the name means the program.
HOST_TOOL_PACKAGES = {
    name: name
    for name in """
        autoconf autoconf-archive automake autopoint autotools-dev binutils bison clang cmake file flex g++ gawk
        gdb gettext git gperf help2man intltool libtool libtool-bin lld m4 make meson ninja-build perl pkgconf
        python3 python3-setuptools swig texinfo xz-utils
    """.split()
} | {"ninja": "ninja-build", "pkg-config": "pkgconf", "python": "python-is-python3"}

# Package name to the links in /usr/bin that its maintainer script registers with update-alternatives.
_ALTERNATIVES = {
    "mawk": {"awk": "mawk", "nawk": "mawk"},
    "gawk": {"awk": "gawk", "nawk": "gawk"},
    "debianutils": {"which": "which.debianutils"},
    "gcc": {"cc": "gcc", "c89": "c89-gcc", "c99": "c99-gcc"},
    "g++": {"c++": "g++"},
    "byacc": {"yacc": "byacc"},
    "bison": {"yacc": "bison.yacc"},
    "automake": {"automake": "automake-{release}", "aclocal": "aclocal-{release}"},
}


def list_alternative_links(packages: Iterable[Package]) -> list[tuple[str, str]]:
    """Return (path, target) of each link. Maintainer scripts never run, so the root layout creates them."""
    versions = {package.name: package.version for package in packages if package.role == "root"}
    links: dict[str, str] = {}
    for name, alternatives in _ALTERNATIVES.items():
        if name in versions:
            release = ".".join(re.findall(r"\d+", versions[name].rpartition(":")[2])[:2])
            links |= {
                f"/usr/bin/{link}": target.format(release=release) for link, target in alternatives.items()
            }
    return list(links.items())
