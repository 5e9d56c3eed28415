"""How the project was configured and built: its build system, commands, variables and directories."""

import posixpath

from harness.compilers.languages import detect_language
from harness.compilers.shell_words import unquote_shell_word
from harness.core.lazy_patterns import LazyPattern
from harness.logs.commands import parse_commands
from harness.logs.facts.dependencies import find_configure_results, find_installed_packages
from harness.logs.facts.index import FactIndex, FactRule
from harness.logs.model import BuildCommand, BuildFacts, BuildTool, Fact, ProgressLine
from harness.logs.paths import get_base_name, join_path, parse_directory_change
from harness.logs.shell import split_commands
from harness.logs.units import is_probe

MAX_COMMANDS = 200
MAX_PROGRESS_LINES = 1000
_MAX_CONTINUATION_LINES = 60
_MAX_SAMPLED_LINES = 30
_TOOLS: dict[BuildTool, LazyPattern] = {
    "bootstrap": LazyPattern(r"(?:autoreconf|autogen\.sh|bootstrap(?:\.sh)?|buildconf)$"),
    "configure": LazyPattern(r"[Cc]onfigure$"),
    "cmake": LazyPattern(r"cmake3?$"),
    "meson": LazyPattern(r"meson(?:\.py)?$"),
    "make": LazyPattern(r"g?make$"),
    "ninja": LazyPattern(r"(?:ninja(?:-build)?|samu)$"),
    "python": LazyPattern(r"(?:pip[\d.]*|python[\d.]*|uv)$"),
    "cargo": LazyPattern(r"cargo$"),
}
_SYSTEMS_BY_TOOL = {"bootstrap": "autotools", "configure": "autotools", "ninja": None}
_COMMAND_LINE = FactRule(
    (
        "onfigure",
        "make",
        "meson",
        "ninja",
        "pip",
        "setup.py",
        "-m build",
        "cargo ",
        "autoreconf",
        "autogen",
        "bootstrap",
    ),
    r"(?:^|[\s/'])(?:[Cc]onfigure|[cg]?make3?|meson|ninja|pip[\d.]*|setup\.py|build|cargo|autoreconf|autogen\.sh"
    r"|bootstrap(?:\.sh)?)'?(?:$|[\s;)])",
    max_lines=2000,
)
# What shells, CI services and package builders print before a command.
_ECHO_PREFIX = LazyPattern(
    r"(?:\+\+? |[$%] |[\w.-]+@[\w.-]+:\S*[$#] |==> (?:\[[\d:.-]+\] )?|NOTE: (?:Running )?|##\[group\]Run "
    r"|Run(?:ning)?:? "
    r"|(?:Step \S+ : |\[[^\]]{1,40}\] )?RUN |Executing: |Command line: )"
)
_TRACED_STATE = FactRule(
    ("+ cd ", "$ cd ", "+ pushd ", "+ popd", "export ", *(f"+ {initial}" for initial in "ACFLPRT")),
    r"^(?:(?:\+|\$) (?:cd |pushd |popd|export \w|[A-Za-z_]\w*=)|export [A-Z]\w*=)",
)
_ASSIGNMENT = LazyPattern(r"([A-Za-z_]\w*)=(.*)")
_TOOLCHAIN_VARIABLE = LazyPattern(
    r"(?:CC|CXX|CPP|FC|F77|AR|LD|RANLIB|LIBS|(?:C|CXX|CPP|LD|F|FC|AS|RUST)FLAGS|CROSS_COMPILE|PKG_CONFIG\w*"
    r"|CMAKE_(?:ARGS|GENERATOR|PREFIX_PATH)|CUDA\w+|TORCH_CUDA_ARCH_LIST)$"
)
_COMMAND_WRAPPERS = frozenset(("env", "exec", "time", "sudo", "nice", "sh", "bash", "then", "do"))
_PYTHON_BUILD_ARGUMENTS = frozenset(("install", "wheel", "build", "setup.py"))
# Output of make or CMake that has the form of a command: "make all-am" is automake's own recursion.
_INTERNAL_ARGUMENT = LazyPattern(
    r"-E$|-P$|--check-build-system|--regenerate|--internal|--version$|.*CMakeFiles/|[\w-]+-(?:am|recursive)$|cmTC_"
)
_REPORTED_COMPILERS = {
    "CC": (
        FactRule("checking for ", r"^checking for (?:\S+-)?gcc\.\.\. (?:\(cached\) )?(?!no$)(.+)"),
        FactRule("Check for working", r"Check for working C compiler: (\S+)"),
        FactRule("the host machine", r"^C compiler for the host machine: (.+?) \("),
    ),
    "CXX": (
        FactRule("checking for ", r"^checking for (?:\S+-)?g\+\+\.\.\. (?:\(cached\) )?(?!no$)(.+)"),
        FactRule("Check for working", r"Check for working CXX compiler: (\S+)"),
        FactRule("the host machine", r"^C\+\+ compiler for the host machine: (.+?) \("),
    ),
}
_SYSTEM_RULES = (
    FactRule(
        ("checking ", "config.status: "),
        r"^(?:configure:\d+: )?checking (?:for|whether) |^config\.status: ",
        "autotools",
    ),
    FactRule(("-DHAVE_CONFIG_H", "all-recursive"), r"\.deps/\S+\.Tpo|\ball-recursive\b", "autotools", 20),
    FactRule(
        ("-- ", "CMake ", "CMakeFiles/"),
        r"^-- (?:The \w+ compiler id|Configuring (?:done|incomplete))|^CMake Error|CMakeFiles/",
        "cmake",
        50,
    ),
    FactRule(
        ("The Meson build", "meson.build:", ".p/"),
        r"^The Meson build system|meson\.build:\d|\.p/\S+\.o\b",
        "meson",
        20,
    ),
    FactRule(
        ("running build", "Building wheel", "build/temp.", "error: command '"),
        r"^running build_ext|^Building wheel|build/temp\.|^error: command '.*' failed with exit",
        "python",
        20,
    ),
    FactRule(("Compiling ", "cargo:"), r"^Compiling [\w-]+ v\d", "cargo", 20),
    FactRule(("bazel-out/", "INFO: Analyzed"), r"bazel-out/|^Analyzed (?:\d+ )?target", "bazel", 20),
    FactRule("scripts/Makefile.", r"scripts/Makefile\.(?:build|modpost)", "kbuild", 20),
    FactRule("scons: ", r"^scons: ", "scons", 20),
)
_GENERATOR_RULES = (
    FactRule(("ninja: ", "FAILED: "), r"^ninja: |^FAILED: (?:\[code=\d+\] )?\S+\.o\b", "ninja"),
    FactRule(("make: ", "make["), r"^\S*make(?:\[\d+\])?: ", "make", 50),
)
_BUILD_DIRECTORY_RULES = (
    FactRule("Build files have been written", r"Build files have been written to: (.+)"),
    FactRule("Build dir: ", r"^Build dir: (.+)"),
    FactRule("/CMakeFiles/CMake", r'^See also "(.+)/CMakeFiles/CMake\w+\.log"'),
    FactRule("ninja: Entering", r"^ninja: Entering directory [`'](.+)'"),
)
_SOURCE_DIRECTORY_RULES = (
    FactRule("Source dir: ", r"^Source dir: (.+)"),
    FactRule("--check-build-system", r"cmake3? -[SH](\S+) -B\S+ --check-build-system"),
)
_CMAKE_VERSION = FactRule(
    ("cmake version ", "/share/cmake-"), r"(?:^cmake version |/share/cmake-)(\d+(?:\.\d+)+)"
)
_MESON_BANNER = FactRule("The Meson build system", r"^The Meson build system$")
_MESON_VERSION = FactRule("Version: ", r"^Version: (\d+(?:\.\d+)+)")
_MESON_OPTIONS_HEADER = FactRule("User defined options", r"^User defined options$")
_MESON_LOG_OPTIONS = FactRule("Build Options: ", r"^Build Options: (.+)")
_CONFIG_LOG_VARIABLE = FactRule("ac_cv_env_", r"^ac_cv_env_(\w+)_value=(.+)")
_COMPILER_COMMAND = FactRule((" -c ", " -o "), r" -[co] ", max_lines=_MAX_SAMPLED_LINES)
_CMAKE_COMPILER_TEST = FactRule("Compiler.c", r" -c \S+/test(?:C|CXX)Compiler\.c")
_MESON_OPTION = LazyPattern(r"\s+([a-z][\w.:-]*?)\s*: (.*)")
_PROGRESS_RULES = {
    "compile": (
        FactRule(
            ("  CC ", "  CXX ", "  AS ", "  CPPAS ", "  FC ", "  F77 ", "[CC]", "[CXX]"),
            r"^\[?(?:CC|CXX|AS|CPPAS|FC|F77)\]? +(?:\[M\] +)?(\S+\.\w+)$",
        ),
        FactRule(" object ", r"(?:Building|Compiling) [\w+]+(?: \(Device\))? object (.+)"),
        FactRule("Compiling ", r"^Compiling (\S+\.(?:o|c|cc|cpp))$"),
    ),
    "link": (
        FactRule(("  CCLD ", "  CXXLD ", "  LD "), r"^(?:CCLD|CXXLD|LD) +(?:\[M\] +)?(\S+)$"),
        FactRule("Linking ", r"Linking (?:target|[\w+]+ (?:executable|shared (?:library|module))) (.+)"),
    ),
}


def find_build_facts(index: FactIndex) -> BuildFacts:
    shell = _ShellReplay(index)
    facts = BuildFacts(commands=shell.commands[-MAX_COMMANDS:], variables=shell.exported)
    for name, rules in _REPORTED_COMPILERS.items():
        if name not in facts.variables and (fact := index.find_fact(rules)):
            facts.variables[name] = fact
    generators = [match.to_fact() for match in map(index.find_nearest, _GENERATOR_RULES) if match]
    facts.generator = next(iter(generators), None)
    facts.systems = _find_systems(index, facts)
    for line, groups, _ in index.find_all(_CONFIG_LOG_VARIABLE):
        if _TOOLCHAIN_VARIABLE.match(groups[1]):
            facts.variables[groups[1]] = Fact(unquote_shell_word(groups[2]), line)
    facts.options = _find_meson_options(index)
    facts.tool_versions = _find_tool_versions(index)
    facts.source_directory = index.find_fact(_SOURCE_DIRECTORY_RULES)
    facts.build_directory = index.find_fact(_BUILD_DIRECTORY_RULES)
    progress_lines = [
        ProgressLine("link" if phase == "link" else "compile", match.groups[1], match.line)
        for phase, rules in _PROGRESS_RULES.items()
        for match in index.find_before_failure(rules)
    ]
    facts.progress_lines = sorted(progress_lines, key=lambda each: each.line)[-MAX_PROGRESS_LINES:]
    facts.sample_commands = _find_sample_commands(index)
    facts.installed_packages = find_installed_packages(index)
    facts.configure_results = find_configure_results(index)
    return facts


class _ShellReplay:
    """Follows the echoed shell commands up to the failure, tracking the directory and the variables."""

    def __init__(self, index: FactIndex) -> None:
        self.commands: list[BuildCommand] = []
        self.exported: dict[str, Fact] = {}
        self._index = index
        self._directory: str | None = None
        self._directory_stack: list[str | None] = []
        self._assigned: dict[str, Fact] = {}
        # `set -x` prints each assignment of `A=1 B=2 command` on a line of its own, directly above it.
        self._pending: dict[str, str] = {}
        self._pending_line = 0
        lines = {
            match.line: match.groups.string
            for match in index.find_before_failure([_COMMAND_LINE, _TRACED_STATE])
        }
        end_line = 0
        for line, text in lines.items():
            if line > end_line:
                end_line = line
                for continuation in (
                    index.read_lines(line + 1, _MAX_CONTINUATION_LINES) if text.endswith("\\") else ()
                ):
                    if text.endswith("\\"):
                        text, end_line = f"{text[:-1]} {continuation.strip()}", end_line + 1
                self._replay_line(line, text)

    def _replay_line(self, line: int, text: str) -> None:
        prefix = _ECHO_PREFIX.match(text)
        if line != self._pending_line + 1:
            self._pending = {}
        directory = self._directory
        for argv in split_commands(text[prefix.end() :] if prefix else text):
            is_export = argv[0] == "export"
            variables, argv = _split_assignments(argv[is_export:])
            if is_export:
                self._assigned |= {name: Fact(value, line) for name, value in variables.items()}
                for name in (*variables, *argv):
                    if name in self._assigned and _TOOLCHAIN_VARIABLE.match(name):
                        self.exported[name] = self._assigned[name]
                self._pending = {}
            elif not argv:
                self._assigned |= {name: Fact(value, line) for name, value in variables.items()}
                self._pending |= variables
                self._pending_line = line
            elif argv[0] == "popd":
                directory = self._directory_stack.pop() if self._directory_stack else None
            elif argv[0] in ("cd", "pushd") and len(argv) > 1:
                self._directory_stack += [directory] if argv[0] == "pushd" else []
                directory = join_path(directory, argv[-1])
            elif tool := _identify_tool(argv, is_echoed=prefix is not None):
                variables, self._pending = self._pending | variables, {}
                argv = _join_unquoted_values(argv) if tool == "configure" and text.startswith("$ ") else argv
                level = self._read_make_level(line, argv, directory) if tool == "make" and not prefix else 0
                self.commands.append(
                    BuildCommand(
                        tool=tool, argv=argv, variables=variables, directory=directory, level=level, line=line
                    )
                )
        # Without a prompt the line is a make recipe or a subshell, whose `cd` does not persist.
        if prefix and prefix[0] in ("+ ", "$ "):
            self._directory = directory

    def _read_make_level(self, line: int, argv: list[str], directory: str | None) -> int:
        directory = argv[argv.index("-C") + 1] if "-C" in argv[:-1] else directory
        change = parse_directory_change("".join(self._index.read_lines(line + 1, 1)))
        if change is None or not change.is_entering or not directory:
            return 0
        return change.level if get_base_name(change.directory) == get_base_name(directory.rstrip("/")) else 0


def _split_assignments(argv: list[str]) -> tuple[dict[str, str], list[str]]:
    """Return the leading assignments of `argv`, and the command without them and without wrappers."""
    variables = {}
    for position, argument in enumerate(argv):
        if assignment := _ASSIGNMENT.match(argument):
            variables[assignment[1]] = assignment[2]
        elif get_base_name(argument) not in _COMMAND_WRAPPERS:
            return variables, argv[position:]
    return variables, []


def _identify_tool(argv: list[str], is_echoed: bool) -> BuildTool | None:
    """Return the tool that `argv` runs. Without `is_echoed` (a prompt), prose must be ruled out."""
    tool = next((tool for tool, pattern in _TOOLS.items() if pattern.match(get_base_name(argv[0]))), None)
    if tool is None or any(map(_INTERNAL_ARGUMENT.match, argv[1:])):
        return None
    if tool == "python" and not _PYTHON_BUILD_ARGUMENTS.intersection(map(posixpath.basename, argv[1:4])):
        return None
    has_options = any(argument.startswith("-") or _ASSIGNMENT.match(argument) for argument in argv[1:3])
    is_script = argv[0].startswith(("./", "../"))
    return tool if is_echoed or has_options or is_script else None


def _find_systems(index: FactIndex, facts: BuildFacts) -> list[Fact]:
    """Return the build systems, the last one to run before the failure first.

    make counts as a system only if no other appears, since it is also the backend of the others.
    """
    evidence = [match.to_fact() for match in map(index.find_nearest, _SYSTEM_RULES) if match]
    for command in facts.commands:
        system = _SYSTEMS_BY_TOOL.get(command.tool, command.tool)
        # `pip install` also installs build tools, so only its output shows that it builds the project.
        if system and system not in ("make", "python"):
            evidence.append(Fact(system, command.line))
    end_line = index.failure_line + 5
    evidence.sort(key=lambda fact: (fact.line > end_line, abs(end_line - fact.line)))
    systems: dict[str, Fact] = {}
    for fact in evidence:
        systems.setdefault(fact.value, fact)
    make = facts.generator if facts.generator and facts.generator.value == "make" else None
    make = make or next((Fact("make", each.line) for each in facts.commands if each.tool == "make"), None)
    return list(systems.values()) or ([make] if make else [])


def _find_tool_versions(index: FactIndex) -> dict[str, Fact]:
    versions = {}
    if cmake := index.find_fact([_CMAKE_VERSION]):
        versions["cmake"] = cmake
    banner = index.find_nearest(_MESON_BANNER)
    if (
        banner
        and (meson := index.find_nearest(_MESON_VERSION, banner.line + 1))
        and meson.line == banner.line + 1
    ):
        versions["meson"] = meson.to_fact()
    return versions


def _find_sample_commands(index: FactIndex) -> list[list[str]]:
    samples: dict[str | None, list[str]] = {}
    for match in index.find_before_failure([_COMPILER_COMMAND])[-_MAX_SAMPLED_LINES:]:
        for command in parse_commands(match.groups.string):
            if not command.is_truncated and not any(map(is_probe, (*command.sources, command.output))):
                is_compile = command.sources and not command.links
                samples[detect_language(command.sources[0]) if is_compile else "link"] = command.argv
    # CMake prints its test of the compiler only in the message of its failure, with just the user's flags.
    for match in index.find_all(_CMAKE_COMPILER_TEST):
        for command in parse_commands(match.groups.string):
            samples |= {detect_language(source): command.argv for source in command.sources}
    return list(samples.values())


def _join_unquoted_values(argv: list[str]) -> list[str]:
    """Restore `CFLAGS=-O2 -g` as one argument: config.log before Autoconf 2.70 omits the quotes."""
    joined = argv[:1]
    for argument in argv[1:]:
        is_argument = argument.startswith("--") and not argument.startswith(
            ("--param", "--sysroot", "--target=")
        )
        if _ASSIGNMENT.match(joined[-1]) and not is_argument and not _ASSIGNMENT.match(argument):
            joined[-1] += f" {argument}"
        else:
            joined.append(argument)
    return joined


def _find_meson_options(index: FactIndex) -> dict[str, Fact]:
    options = {}
    if logged := index.find_nearest(_MESON_LOG_OPTIONS):
        for argument in (argument for argv in split_commands(logged.groups[1]) for argument in argv):
            name, _, value = argument.removeprefix("-D").partition("=")
            if argument.startswith("-D"):
                options[name] = Fact(value, logged.line)
    if header := index.find_nearest(_MESON_OPTIONS_HEADER):
        for line, text in enumerate(index.read_lines(header.line + 1, 200), header.line + 1):
            if not text.strip():
                break
            if match := _MESON_OPTION.match(text):
                options[match[1]] = Fact(match[2], line)
    return options
