"""The facts extracted from a build log. Every `line` is the 1-based number of the supporting line."""

from typing import Literal

import msgspec

from harness.diagnostics.model import Diagnostic, DiagnosticKind

# "other": the build failed outside any compiler, linker, configure step or Rust panic.
FailureKind = DiagnosticKind | Literal["other"]
FailurePhase = Literal["configure", "compile", "link", "run"]
ExternalCauseKind = Literal[
    "missing-dependency", "missing-program", "failed-test", "disk-full", "out-of-memory", "timeout",
    "network", "patch", "packaging",
]  # fmt: skip
BuildTool = Literal["bootstrap", "configure", "cmake", "meson", "make", "ninja", "python", "cargo"]
DependencyKind = Literal["header", "library", "program", "pkg-config", "package"]


class Fact(msgspec.Struct, frozen=True):
    value: str
    line: int


class Crate(msgspec.Struct, frozen=True):
    name: str
    version: str | None = None


class ExternalCause(msgspec.Struct, frozen=True):
    """A cause of failure outside the toolchain. `message` is the text of the log's `line`."""

    kind: ExternalCauseKind
    message: str
    line: int
    # The dependency, program, test or patch that `message` names.
    subject: str | None = None


class LoggedCheck(msgspec.Struct, kw_only=True):
    """The configure check that preceded a configure failure."""

    # For example "whether the C compiler works".
    description: str | None = None
    # The following fields are available only in config.log and in CMake's and Meson's own logs.
    argv: list[str] | None = None
    program: str | None = None
    errors: list[Diagnostic] = []
    line: int


class MakeError(msgspec.Struct, frozen=True, kw_only=True):
    """A line `make[LEVEL]: *** [MAKEFILE:LINE: TARGET] Error N`. The top-level make has level 0."""

    makefile: str | None
    target: str
    directory: str | None
    level: int


class LogFailure(msgspec.Struct, kw_only=True):
    kind: FailureKind
    # None for kind "other".
    phase: FailurePhase | None = None
    source: str | None = None
    argv: list[str] | None = None
    # The log truncates `argv`.
    incomplete: bool = False
    # Errors only, with their notes. Never empty.
    diagnostics: list[Diagnostic] = []
    # The messages are not in English, so their text will not match a rerun under LC_ALL=C.
    is_localized: bool = False
    # The working directory of `argv`, or of the make or ninja process that reported `output`.
    directory: str | None = None
    # The failing build target: an object file, a program or a crate.
    output: str | None = None
    # `source` is derived from an object file name or a Rust module, and may be inexact.
    source_inferred: bool = False
    crate: Crate | None = None
    # The error line for `output`, then those of the enclosing make processes.
    make_errors: list[MakeError] = []
    check: LoggedCheck | None = None
    external_cause: ExternalCause | None = None
    line: int
    command_line: int | None = None
    # The number of additional times that the log prints this failure.
    repeats: int = 0


class LogCompiler(msgspec.Struct, frozen=True):
    family: str
    version: str | None
    line: int
    # The vendor in the compiler's version banner, in lower case: "ubuntu", "conda-forge", "apple".
    vendor: str | None = None


class LogPackage(msgspec.Struct, frozen=True):
    provider: Literal["conda", "debian"]
    name: str
    version: str
    build: str | None
    line: int


class LogSource(msgspec.Struct, frozen=True, kw_only=True):
    """An archive, a git repository or a Debian source package, under the keys of a recipe's source."""

    url: str | None = None
    sha256: str | None = None
    git: str | None = None
    rev: str | None = None
    debian: str | None = None
    version: str | None = None
    suite: str | None = None
    # Builds also download tools and data. True if this source is pinned or a failing path contains its name.
    is_likely: bool = False
    line: int


class LogProject(msgspec.Struct, frozen=True):
    """The package being built."""

    name: str
    version: str | None
    line: int


class BuildCommand(msgspec.Struct, frozen=True, kw_only=True):
    """An echoed invocation of a build tool. "bootstrap" is autoreconf, autogen.sh or bootstrap."""

    tool: BuildTool
    # Starts at the tool: environment assignments and launchers are removed.
    argv: list[str]
    # The environment assignments that prefix the command, including those that `set -x` prints separately.
    variables: dict[str, str] = {}
    # Relative to the build's initial directory unless absolute. None if the log shows no directory.
    directory: str | None = None
    # N if `make[N]: Entering directory` follows directly and names the directory that the command changes to.
    level: int = 0
    line: int


class ProgressLine(msgspec.Struct, frozen=True):
    """A step that a quiet build names without its command: `CC a.o`, `Building C object a.c.o`."""

    phase: Literal["compile", "link"]
    # As printed: usually the output file, in some builds the source file.
    path: str
    line: int


class InstalledPackage(msgspec.Struct, frozen=True):
    # "apt", "rpm", "apk", "pacman", "conda", "pip" or "brew".
    manager: str
    name: str
    version: str | None
    # True if an install command or the build dependencies name it; False if only its installation is logged.
    is_requested: bool
    line: int


class ConfigureResult(msgspec.Struct, frozen=True):
    """The result of a dependency check. A library's `name` has no `-l`; a "package" is CMake's."""

    kind: DependencyKind
    name: str
    succeeded: bool
    line: int
    # The function with which Autoconf checked a library.
    symbol: str | None = None


class BuildFacts(msgspec.Struct, kw_only=True):
    """How the project was configured and built, up to the first failure."""

    # Values of a recipe's `build.system`, or "bazel", "kbuild" or "scons". The failing build's is first.
    systems: list[Fact] = []
    # "make" or "ninja".
    generator: Fact | None = None
    # In log order.
    commands: list[BuildCommand] = []
    # Exported toolchain variables (CC, CFLAGS, LDFLAGS, ...), and CC and CXX as the configure step reports them.
    variables: dict[str, Fact] = {}
    # Meson's "User defined options".
    options: dict[str, Fact] = {}
    # The versions of "cmake" and "meson".
    tool_versions: dict[str, Fact] = {}
    source_directory: Fact | None = None
    build_directory: Fact | None = None
    # The last compile command of each language and the last link command.
    sample_commands: list[list[str]] = []
    progress_lines: list[ProgressLine] = []
    installed_packages: list[InstalledPackage] = []
    configure_results: list[ConfigureResult] = []


class CraterRun(msgspec.Struct, frozen=True, kw_only=True):
    crate: Crate
    toolchain: str
    experiment: str
    memory_bytes: int | None = None
    network: str | None = None
    line: int


class BenchmarkRow(msgspec.Struct, frozen=True):
    name: str
    current: str
    previous: str
    ratio: float
    line: int


class Benchmarks(msgspec.Struct, frozen=True):
    rows: int
    threshold: float
    # Sorted by descending ratio.
    above_threshold: list[BenchmarkRow]


class LogReport(msgspec.Struct, kw_only=True):
    failures: list[LogFailure]
    lines: int
    compiler: LogCompiler | None = None
    # The name of a target that `find_target` resolves; otherwise the triple or architecture as printed.
    target: Fact | None = None
    # The distribution that built the compiler, with its release if shown: "ubuntu 24.04", "fedora 41".
    distribution: Fact | None = None
    # The platform of a build that xrepro cannot replay: "macOS", "Android", "Windows with MSVC".
    unsupported_platform: Fact | None = None
    glibc: Fact | None = None
    cuda: Fact | None = None
    # Toolchain packages only; `build.installed_packages` has the others.
    packages: list[LogPackage] = []
    project: LogProject | None = None
    # The most likely source of the failing build is first.
    sources: list[LogSource] = []
    patches: list[Fact] = []
    # As it appears in the commands, which is `$SRC_DIR` under conda-build.
    source_root: Fact | None = None
    # The values of `$SRC_DIR`, `$PREFIX` and `$BUILD_PREFIX`.
    variables: dict[str, Fact] = {}
    build: BuildFacts = msgspec.field(default_factory=BuildFacts)
    crater: CraterRun | None = None
    benchmarks: Benchmarks | None = None
    gpu_backend: Fact | None = None
    # Messages for the user: limits that were reached, and errors that the build tolerated.
    notices: list[str] = []
