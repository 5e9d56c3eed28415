"""The Linux distribution that supplied the failing build's compiler."""

from harness.compilers.distributions import parse_distribution
from harness.core.lazy_patterns import LazyPattern
from harness.logs.facts.index import FactIndex, FactRule
from harness.logs.facts.triples import is_sdk_triple
from harness.logs.model import Fact, LogFailure, LogReport

_CODENAME = r"([a-z]+)"
# The distributions that a compiler's banner with this vendor can come from. The first is the default.
_DISTRIBUTIONS_BY_VENDOR = {
    "ubuntu": ("ubuntu",),
    "debian": ("debian",),
    "raspbian": ("debian",),
    "alpine": ("alpine",),
    "gentoo": ("gentoo",),
    "suse": ("opensuse",),
    "fedora": ("fedora",),
    "red hat": ("redhat", "fedora"),
}
# In descending reliability: a CI runner's image is last, because the job may run in a container.
_RULES = (
    FactRule("(Ubuntu ", r"\(Ubuntu \d[^()]*~(\d\d\.\d\d)", r"ubuntu \1"),
    FactRule(
        ("(Debian ", "Debian clang"),
        r"(?:\(Debian \d|Debian clang version).{0,40}?[+~]deb(\d+)u",
        r"debian \1",
    ),
    FactRule("Distribution: ", rf"^Distribution: {_CODENAME}\b"),
    FactRule(
        ("/mock/", "chroot"), r"(?:/var/lib/mock/|chroot\W{1,4})(?:fedora-|f)(\d\d|rawhide)-", r"fedora \1"
    ),
    FactRule("for project 'openSUSE:", r"for project 'openSUSE:Leap:([\d.]+)", r"opensuse \1"),
    FactRule(
        "for project '",
        r"for project '(?:openSUSE:Factory|.*repository 'openSUSE_(?:Factory|Tumbleweed))",
        "opensuse tumbleweed",
    ),
    FactRule(".fc", r"\b(?:gcc|glibc)\b.{0,60}\.fc(\d\d)\b", r"fedora \1"),
    FactRule(".el", r"\b(?:gcc|glibc)\b.{0,60}\.el(\d+)", r"redhat \1"),
    FactRule("/alpine/", r"^fetch \S+/alpine/(?:v([\d.]+)|edge)/", r"alpine \1"),
    FactRule(("Get:", "Hit:"), rf"^(?:Get|Hit):\d+ \S+/(?:ubuntu|debian)\S* {_CODENAME}\b"),
    FactRule("/portage/", r"/var/tmp/portage/", "gentoo"),
    FactRule("FROM ", r"\bFROM (?:\S*/)?(ubuntu|debian|fedora|alpine):(\d+(?:\.\d+)?)\b", r"\1 \2"),
    FactRule("FROM ", rf"\bFROM \S+:(?:[\w.]+-)*?(?!slim){_CODENAME}\b"),
    FactRule("Ubuntu ", r"^(?:OS: |Description:\s+|PRETTY_NAME=\")Ubuntu (\d\d\.\d\d)", r"ubuntu \1"),
    FactRule("Image: ubuntu-", r"^Image: ubuntu-(\d\d\.\d\d)", r"ubuntu \1"),
)
# A program name without a directory, or in a directory of the distribution.
_SYSTEM_PROGRAM = LazyPattern(r"(?:(?:/usr)?/s?bin/|/usr/lib(?:64|exec)?/\S+/)?[^/]+$")


def find_distribution(
    index: FactIndex, report: LogReport, failure: LogFailure | None, logged_target: Fact | None
) -> Fact | None:
    """Return None if the compiler is not the distribution's, whichever distribution ran the build."""
    compiler = report.compiler
    vendor = compiler.vendor if compiler else None
    if report.unsupported_platform or (vendor and vendor not in _DISTRIBUTIONS_BY_VENDOR):
        return None
    if not vendor and (
        any(package.provider == "conda" for package in report.packages)
        or (logged_target and (is_sdk_triple(logged_target.value) or "-conda" in logged_target.value))
        or (failure and failure.argv and not _SYSTEM_PROGRAM.match(failure.argv[0]))
    ):
        return None
    names = _DISTRIBUTIONS_BY_VENDOR[vendor] if vendor else ("",)
    for rule in _RULES:
        if fact := index.find_fact([rule]):
            release = _resolve_codename(fact.value.strip())
            if release and release.startswith(names):
                return Fact(release, fact.line)
    return Fact(names[0], compiler.line) if compiler and vendor else None


def _resolve_codename(name: str) -> str | None:
    """Return the release for a codename, and any other `name` with a release unchanged."""
    try:
        return "debian" if name in ("sid", "unstable", "experimental") else parse_distribution(name)
    except ValueError:
        return name if " " in name else None
