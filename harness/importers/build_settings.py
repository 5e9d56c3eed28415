"""Infers the options, targets, variables and flags with which a logged build ran."""

import posixpath
import re
import shlex
from collections.abc import Sequence

import msgspec

from harness.compilers.arguments import flatten_arguments
from harness.compilers.invocation import CompilerInvocation
from harness.compilers.languages import is_source_path
from harness.compilers.path_mapping import join_normalized
from harness.core.versions import parse_version
from harness.importers import build_commands, build_flags
from harness.importers.build_layout import BuildLayout, find_make_command
from harness.importers.cmake_options import infer_build_type, infer_cmake_options, infer_failing_cmake_options
from harness.importers.host_libraries import (
    HOST_CMAKE_OPTIONS,
    get_host_link_language,
    list_cached_check_results,
    list_host_libraries,
    list_unusable_packages,
)
from harness.importers.makefiles import find_dependent_goal, is_variable_overridden, parse_rules
from harness.importers.source_tree import SourceTree, list_ancestors, select_best_matches
from harness.logs.model import BuildCommand, LogFailure, LogReport

# The files that a project's authors write. Generated and third-party ones mention flags that are never used.
_HANDWRITTEN_BUILD_FILE = re.compile(
    r"configure\.(?:ac|in)|acinclude\.m4|Makefile\.am|CMakeLists\.txt|meson\.build|setup\.py"
    r"|(?!libtool|lt|aclocal).*\.(?:m4|cmake|mk|mak)"
)
_MAKEFILE = re.compile(r"(?:GNUm|[Mm])akefile.*|configure")
_COMMENT_LINE = re.compile(r"(?m)^[ \t]*(?:#|dnl\b).*")
_OPTIMIZER_WARNING = re.compile(
    r"maybe-uninitialized|array-bounds|stringop-|use-after-free|dangling-pointer|restrict|strict-aliasing"
)
_REJECTED_TRIPLE = re.compile(r"\.sub ((?!x86_64)\w+-[\w.-]+) failed")
# A project that selects C89 or C23 depends on it: C89 gives `inline` another linkage.
_C_STANDARD = re.compile(r"-std=(?:c|gnu)(?:89|90|2[x3])")
_MESON_MACROS = ("_FILE_OFFSET_BITS=64", "_GLIBCXX_ASSERTIONS=1", "NDEBUG")


class BuildRecipePlan(msgspec.Struct):
    layout: BuildLayout
    # The failures that the recipe expects.
    failures: list[LogFailure]
    # Tree paths. Empty if the whole build has to run.
    units: list[str]
    options: list[str] = []
    targets: list[str] = []
    subdirectories: list[str] = []
    env: dict[str, str] = {}
    flags: list[str] = []
    # `env` has a -std option that the log does not show.
    is_standard_assumed: bool = False


def is_link_failure(failure: LogFailure) -> bool:
    return failure.kind == "linker" or failure.phase == "link"


class SettingsInference:
    """Fills in the options, targets, variables and flags of a plan."""

    def __init__(self, report: LogReport, tree: SourceTree | None, plan: BuildRecipePlan) -> None:
        self.report, self.tree, self.plan = report, tree, plan
        self.failure = plan.failures[0]
        self.command, self.mapping = plan.layout.command, plan.layout.mapping
        self.arguments = self.command.argv[1:] if self.command else []
        self.errors = [error for failure in plan.failures for error in failure.diagnostics]
        self.failing_invocation = CompilerInvocation.parse(self.failure.argv) if self.failure.argv else None
        commands = (self.failure.argv, *report.build.sample_commands)
        self.invocations = [CompilerInvocation.parse(argv) for argv in commands if argv]

    def run(self) -> None:
        variables = {name: fact.value for name, fact in self.report.build.variables.items()}
        variables |= self.command.variables if self.command else {}
        self.plan.env = build_flags.select_flag_variables(variables, self.mapping)
        system = self.plan.layout.system
        if system == "autotools":
            self._infer_autotools_settings()
        elif system == "cmake":
            self._infer_cmake_settings()
        elif system == "meson":
            self._infer_meson_settings()
        elif system == "make":
            self._infer_make_settings()
            # The logged build set only CC, so its link ran a driver without the target's prefix.
            if language := get_host_link_language(self.failure):
                self.plan.options.append("CXX=g++" if language == "c++" else "CROSS_COMPILE=")
        elif system == "cargo":
            self.plan.options = _select_cargo_options(self.arguments)
        # A compiler variable that the log echoes may carry options. One that configure reports has its own.
        assignments = dict(argument.split("=", 1) for argument in self.arguments if "=" in argument)
        self._add_driver_flags((self.command.variables if self.command else {}) | assignments)
        if self.command is None and is_link_failure(self.failure):
            flags = build_flags.infer_linker_flags(self.invocations, self._read_build_files())
            if system == "make":
                self.plan.flags += flags
            elif flags:
                self.plan.env.setdefault("LDFLAGS", shlex.join(flags))
            if system in ("autotools", "cmake") and self._may_hide_c_standard():
                self.plan.env["CFLAGS"] = "-g -O2 -std=gnu17" if system == "autotools" else "-std=gnu17"
                self.plan.is_standard_assumed = True
        self.plan.flags += list_host_libraries(self.failure)
        if self.command is None and self.plan.units:
            # The option that promoted the warning may be in the command line that the log lacks.
            self.plan.flags += build_flags.list_promoted_warnings(self.errors)
            self.plan.flags += self._list_unexplained_options()

    def _may_hide_c_standard(self) -> bool:
        """GCC 15 defaults to C23, so an unechoed -std option may be what let old C sources reach the link."""
        compiler = self.report.compiler
        defaults_to_c23 = (
            compiler and compiler.family == "gcc" and parse_version(compiler.version or "0") >= (15,)
        )
        if not defaults_to_c23 or self.tree is None or "CFLAGS" in self.plan.env:
            return False
        has_c_sources = any(name.endswith(".c") for name in self.tree.paths_by_name)
        is_quiet = not any(invocation.sources for invocation in self.invocations)
        return has_c_sources and is_quiet and not _C_STANDARD.search(self._read_build_files())

    def _list_unexplained_options(self) -> list[str]:
        """Return the options that the compiler rejected, if no build file or other setting supplies them."""
        options = build_flags.list_rejected_options(self.errors)
        if self.failing_invocation or self.tree is None or not options:
            return []
        texts = [*self.plan.options, *self.plan.flags, *self.plan.env.values()]
        for name, paths in self.tree.paths_by_name.items():
            if _HANDWRITTEN_BUILD_FILE.fullmatch(name) or _MAKEFILE.fullmatch(name):
                texts += (_COMMENT_LINE.sub("", self.tree.read_text(path)) for path in paths)
        # A build file may compose the value of an option from a variable.
        return [option for option in options if not any(option.partition("=")[0] in text for text in texts)]

    def _add_driver_flags(self, variables: dict[str, str]) -> None:
        for compiler_name, flags_name in build_flags.COMPILER_VARIABLES.items():
            if flags := build_flags.extract_driver_flags(variables.get(compiler_name, ""), self.mapping):
                if self.plan.layout.system == "make":
                    self.plan.flags += flags if compiler_name == "CC" else []
                    continue
                prefix = f"{flags_name}="
                options = self.plan.options
                default = "-g -O2" if self.plan.layout.system == "autotools" else ""
                value = next(
                    (argument.removeprefix(prefix) for argument in options if argument.startswith(prefix)),
                    None,
                )
                self.plan.options = [argument for argument in options if not argument.startswith(prefix)]
                self.plan.env[flags_name] = (
                    f"{shlex.join(flags)} {value or self.plan.env.get(flags_name, default)}".strip()
                )

    def _infer_autotools_settings(self) -> None:
        self.plan.options = build_commands.convert_configure_arguments(self.arguments, self.mapping)
        if self.command is None:
            inferred = build_flags.infer_flag_variables(self.invocations, self._read_build_files())
            self.plan.env = inferred | self.plan.env
        self.plan.options += list_cached_check_results(self.report, self.failure)
        # xrepro's own spelling of the triple may be one that config.sub accepts.
        if rejected := _REJECTED_TRIPLE.search(self.errors[0].message):
            self.plan.options.append(f"--host={rejected[1]}")
        if self.failure.kind != "configure" and (
            make_command := find_make_command(self.report, self.failure)
        ):
            options, goals = build_commands.convert_make_arguments(make_command.argv[1:], self.mapping)
            has_directory = build_commands.get_option_value(make_command.argv[1:], "-C", "--directory")
            self.plan.targets = [*options, *([] if has_directory or goals == ["all"] else goals)]
            self.plan.subdirectories = self._list_make_directories(make_command)

    def _list_make_directories(self, failing_command: BuildCommand) -> list[str]:
        """Return the directories of `make -C lib; make -C src`, if the user never ran make at the top."""
        if self.command is None or self.tree is None:
            return []
        directories = [
            build_commands.get_option_value(command.argv[1:], "-C", "--directory") or "."
            for command in self.report.build.commands
            if command.tool == "make" and self.command.line < command.line <= failing_command.line
            if command.level == 0
        ]
        project = self.plan.layout.directory
        has_makefiles = all(
            directory != "." and self.tree.has_file(project, f"{directory}/Makefile.in")
            for directory in directories
        )
        return list(dict.fromkeys(directories)) if has_makefiles else []

    def _infer_cmake_settings(self) -> None:
        generator = self.report.build.generator
        uses_ninja = "Ninja" in (build_commands.get_option_value(self.arguments, "-G") or "") or (
            generator and generator.value == "ninja"
        )
        self.plan.options = ["-GNinja"] if uses_ninja else []
        if self.command is not None:
            self.plan.options += build_commands.convert_cmake_arguments(self.arguments, self.mapping)
        elif self.failure.kind != "configure":
            self.plan.options += self._infer_cmake_definitions()
        else:
            self._infer_cmake_flag_variables(has_build_type=False)
            if self.tree is not None:
                results = self.report.build.configure_results
                values = infer_failing_cmake_options(
                    self.tree, self.plan.layout.directory, self.errors[0], results
                )
                self.plan.options += _format_cmake_options(values)
        if list_unusable_packages(self.report, self.failure):
            self.plan.options += HOST_CMAKE_OPTIONS
        if is_link_failure(self.failure):
            makefiles = " ".join(error.makefile or "" for error in self.failure.make_errors)
            target_name = re.search(r"CMakeFiles/([^/]+)\.dir/", makefiles)
            self.plan.targets = list(
                filter(None, [self.failure.output if uses_ninja else target_name and target_name[1]])
            )

    def _infer_cmake_definitions(self) -> list[str]:
        definitions = []
        requires_optimizer = any(_OPTIMIZER_WARNING.search(error.option or "") for error in self.errors)
        if build_type := infer_build_type(self.invocations) or ("Release" if requires_optimizer else None):
            definitions.append(f"-DCMAKE_BUILD_TYPE={build_type}")
        if self.tree is None:
            return definitions
        built_paths = {*self.plan.units, *self._locate_progress_sources(self.tree)}
        values = infer_cmake_options(
            self.tree,
            self.plan.layout.directory,
            built_paths,
            self.failing_invocation,
            self.report.build.configure_results,
        )
        if re.search(r"\.so(?:\.\d+)*$", self.failure.output or ""):
            values["BUILD_SHARED_LIBS"] = True
        definitions += _format_cmake_options(values)
        self._infer_cmake_flag_variables(has_build_type=build_type is not None)
        # CMake appends its own -std option after CXXFLAGS, so only `flags` reliably selects the standard.
        if (
            self.failing_invocation
            and self.plan.units
            and len({posixpath.splitext(unit)[1] for unit in self.plan.units}) == 1
        ):
            standards = flatten_arguments(self.failing_invocation.select("standard")[-1:])
            self.plan.flags += [
                flag
                for flag in standards
                if not re.search(
                    rf"(?i)(?:STANDARD |std_|\+\+|gnu|=c){flag[-2:]}\b", self._read_build_files()
                )
            ]
        return definitions

    def _infer_cmake_flag_variables(self, has_build_type: bool) -> None:
        for invocation in self.invocations:
            name = {"c": "C", "c++": "CXX"}.get(str(invocation.language))
            arguments = build_flags.list_user_arguments(invocation, self._read_build_files())
            flags = flatten_arguments(
                argument
                for argument in arguments
                if argument.category not in ("standard", "optimization", "debug") or not has_build_type
            )
            flags = [flag for flag in flags if flag != "-DNDEBUG" and not flag.startswith("-std=")]
            if name and flags and f"{name}FLAGS" not in self.plan.env:
                self.plan.env[f"{name}FLAGS"] = shlex.join(flags)

    def _locate_progress_sources(self, tree: SourceTree) -> list[str]:
        """Return the sources that the failing target compiled, or, for a link without one, all compiled sources."""
        sources = []
        for line in self.report.build.progress_lines:
            path = re.sub(r"CMakeFiles/[^/]+\.dir/|\.o(?:bj)?$", "", line.path)
            if line.phase == "compile" and is_source_path(path):
                sources += select_best_matches(tree.find_files(posixpath.basename(path)), [path])[:1]
        return sources

    def _infer_meson_settings(self) -> None:
        logged_options = [
            f"-D{name.replace(' ', '_')}={fact.value}"
            for name, fact in self.report.build.options.items()
            if " " not in name
        ]
        self.plan.options = build_commands.convert_meson_arguments(
            self.arguments or logged_options, self.mapping
        )
        if self.command is None and self.failing_invocation and self.plan.units:
            arguments = build_flags.list_user_arguments(self.failing_invocation, self._read_build_files())
            self.plan.flags += flatten_arguments(
                argument
                for argument in arguments
                if argument.category in ("macro", "machine", "codegen")
                and argument.value not in _MESON_MACROS
            )
        if is_link_failure(self.failure) and self.failure.output:
            self.plan.targets = [self.failure.output]

    def _infer_make_settings(self) -> None:
        if self.command is not None:
            self.plan.options, self.plan.targets = build_commands.convert_make_arguments(
                self.arguments, self.mapping
            )
            return
        outermost = self.failure.make_errors[-1] if self.failure.make_errors else None
        makefile = outermost.makefile if outermost else None
        directory = self.plan.layout.directory
        if (
            makefile
            and makefile not in ("Makefile", "makefile", "GNUmakefile")
            and "makefile" in makefile.lower()
            and self.tree
            and self.tree.has_file(directory, makefile)
        ):
            self.plan.options = ["-f", makefile]
        text = self.tree.read_text(join_normalized(directory, makefile or "Makefile")) if self.tree else ""
        if goal := (outermost.target if outermost else self.failure.output):
            # The user's goal may generate files that the failing target needs without declaring it.
            rules = parse_rules(text)
            default_goal = next(iter(rules), None)
            main_goal = find_dependent_goal(rules, goal) or default_goal
            # Other goals may depend on a phony target too, as `solaris` does on `generic`.
            is_user_goal = goal in rules and "." not in goal and main_goal != default_goal
            goals = [main_goal] if main_goal and self.plan.units and not is_user_goal else []
            self.plan.targets = list(dict.fromkeys([*goals, goal]))
        self._infer_make_flags(text)

    def _infer_make_flags(self, makefile_text: str) -> None:
        """A whole build also needs the flags with which the log compiled the inputs of its failing step."""
        is_recursive = len(self.failure.make_errors) > 1
        arguments = []
        for invocation in self.invocations[:1] if self.plan.units else self.invocations:
            name = {"c": "CFLAGS", "c++": "CXXFLAGS"}.get(str(invocation.language))
            user_arguments = build_flags.list_user_arguments(invocation, self._read_build_files())
            # A parent make may have set the variable, but not with warning options that no build file names.
            has_user_warnings = any(argument.category == "warning" for argument in user_arguments)
            has_own_flags = bool(invocation.sources) and (has_user_warnings or not is_recursive)
            if name and has_own_flags and is_variable_overridden(makefile_text, name, invocation.argv):
                if not any(option.startswith(f"{name}=") for option in self.plan.options):
                    self.plan.options.append(
                        f"{name}={build_flags.format_make_flags(invocation, self.mapping)}"
                    )
            else:
                arguments += user_arguments
        self.plan.flags += flatten_arguments(dict.fromkeys(arguments))
        logged = next((invocation for invocation in self.invocations if invocation.sources), None)
        if logged and not is_recursive and is_variable_overridden(makefile_text, "CPPFLAGS", logged.argv):
            self.plan.options.append(f"CPPFLAGS={build_flags.format_make_flags(logged, self.mapping, ())}")

    def _read_build_files(self) -> str:
        """Return the text of the build files in the directories that can affect the failing units."""
        if self.tree is None:
            return ""
        project_directory = self.plan.layout.directory
        directories = [directory for unit in self.plan.units for directory in list_ancestors(unit)]
        directories += [join_normalized(project_directory, name) for name in (".", "m4", "cmake", "src")]
        paths = [path for directory in dict.fromkeys(directories) for path in self.tree.list_files(directory)]
        paths += [
            join_normalized(project_directory, argument)
            for argument in self.plan.options[1:2]
            if self.plan.options[0] == "-f"
        ]
        has_generated_makefiles = any(path.endswith("Makefile.am") for path in paths)
        return "\n".join(
            _COMMENT_LINE.sub("", self.tree.read_text(path))
            for path in paths
            if _HANDWRITTEN_BUILD_FILE.fullmatch(name := posixpath.basename(path))
            or (not has_generated_makefiles and _MAKEFILE.fullmatch(name))
        )


def _format_cmake_options(values: dict[str, bool]) -> list[str]:
    return [f"-D{name}={'ON' if value else 'OFF'}" for name, value in values.items()]


def _select_cargo_options(arguments: Sequence[str]) -> list[str]:
    invocation = CompilerInvocation.parse(["cargo", *arguments])
    names = ("--release", "--features", "-F", "--all-features", "--no-default-features", "--profile", "-p", "--package",
             "--workspace", "--all-targets", "--bin", "--lib", "--tests", "--examples")  # fmt: skip
    return flatten_arguments(argument for argument in invocation.arguments if argument.name in names)
