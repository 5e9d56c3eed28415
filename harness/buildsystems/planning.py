"""Resolves the `build` key of a recipe: the build system, its directory and the tools that it requires."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from harness.buildsystems.autotools import SKIP_MANUALS, UPDATE_CONFIG_SUB, Autotools
from harness.buildsystems.base import BuildSystem, ProjectFiles
from harness.buildsystems.cargo import Cargo
from harness.buildsystems.cmake import CMake
from harness.buildsystems.make import Make, Script
from harness.buildsystems.meson import Meson
from harness.buildsystems.python import TARGET_PYTHON_PACKAGE, USE_HOST_PYTHON, PythonExtension
from harness.jobs.lockfile import Capability
from harness.jobs.model import BuildPlan
from harness.recipe.build import BuildSystemName
from harness.recipe.document import Expect
from harness.recipe.model import Recipe
from harness.recipe.values import to_string_tuple
from harness.sources.worktree import WorkTree

# In order of preference, for a project that supports several.
BUILD_SYSTEMS: dict[BuildSystemName, BuildSystem] = {
    "cargo": Cargo(),
    "autotools": Autotools(),
    "cmake": CMake(),
    "meson": Meson(),
    "python": PythonExtension(),
    "make": Make(),
    "script": Script(),
}
# The messages of configure scripts, build systems and shells that cannot run a target program.
CANNOT_RUN_TARGET_PROGRAM = re.compile(
    r"(?i)(cannot|can not|can't) (run|check|test)\b.*cross[ -]?compil|cannot run \S+ compiled programs"
    r"|exec format error|cannot execute binary file|try_run\(\) invoked in cross-compiling"
    r"|exe_wrapper is needed|can not run test applications|ELF\S*: not found|Syntax error:(?: .* unexpected|\s*$)"
)
# Tools that are installed if the project's top-level build files match the pattern.
_OPTIONAL_TOOLS = {
    "make": "",
    "perl": "",
    "pkgconf": "",
    "bison": "bison|yacc",
    "flex": r"flex\b|\blex\b|_lex\b",
    "gperf": "gperf",
    "gettext": "gettext|msgfmt|i18n",
    "python3": "python",
}
_LANGUAGE_PATTERNS: dict[Capability, str] = {
    "fortran": r"AC_PROG_F(C|77)\b|(?i:(project|enable_language|add_languages)\s*\([^)]*\bfortran\b)|\$\(FC\)",
}
_PROGRAM_NAMES = _OPTIONAL_TOOLS | {
    "make": "(?!)",
    "perl": r"\bperl\b",
    "pkgconf": "(?s)pkg-?config.*not found",
}


def detect_build_system(project: ProjectFiles, uses_rust: bool = False) -> BuildSystemName | None:
    # A Cargo.toml may belong to bindings, and pyproject.toml often only configures a linter.
    has_extension = project.has_file("setup.py") or "ext-modules" in project.read_text("pyproject.toml")
    is_applicable = {"cargo": uses_rust, "python": has_extension}
    for name, system in BUILD_SYSTEMS.items():
        if is_applicable.get(name, True) and any(map(project.has_file, system.marker_files)):
            return name
    return None


def plan_build(recipe: Recipe, tree: WorkTree, patches: Sequence[bytes]) -> tuple[BuildPlan, tuple[str, ...]]:
    """Return the plan for `recipe.build`, and the names of the packages that it requires."""
    settings = recipe.build
    assert settings is not None
    uses_rust = recipe.compiler is not None and recipe.compiler.name == "rustc"
    directory = settings.directory or "."
    has_root_project = detect_build_system(ProjectFiles(tree, "."), uses_rust) is not None
    if not settings.directory and not has_root_project and len(recipe.sources) == 1:
        (only_source,) = recipe.sources
        directory = only_source if tree.has_directory(only_source) else "."
    project = ProjectFiles(tree, directory, patches)
    name = detect_build_system(project, uses_rust) if settings.system == "auto" else settings.system
    if name is None:
        raise recipe.origin.make_error(
            ("build",),
            f"no supported build system was detected in the directory '{directory}' of the work tree",
            "Set 'build.directory' or 'build.system', or give the commands in 'build.script'.",
        )
    if (recipe.link or recipe.run) and not recipe.units:
        raise recipe.origin.make_error(
            ("build",),
            "'link' and 'run' require 'units' under 'build'",
            "List the program's sources in 'units'.",
        )
    system = BUILD_SYSTEMS[name]
    # A link comes late, so an unrelated failure before it is likely, and starting over would cost more.
    expects_link = isinstance(recipe.expect, Expect) and recipe.expect.phase == "link"
    settings = replace(
        settings, system=name, directory=directory, keep_going=settings.keep_going or expects_link
    )
    requirements = system.list_requirements(project, settings)

    # xrepro must not supply the tool or file whose absence is the expected failure.
    expected_text = join_expected_errors(recipe)
    expects_execution_error = CANNOT_RUN_TARGET_PROGRAM.search(expected_text) is not None
    actions = requirements.actions
    if re.search(r"config\.(sub|guess)|Invalid configuration|cannot guess build type", expected_text):
        actions = tuple(action for action in actions if action != UPDATE_CONFIG_SUB)
    if _reports_missing_program(expected_text, "makeinfo"):
        actions = tuple(action for action in actions if action != SKIP_MANUALS)
    packages = requirements.packages
    if name == "python" and re.search(r"pyconfig\.h.*(?:No such file|not found)", expected_text):
        actions += (USE_HOST_PYTHON,)
        packages = tuple(f"{each}:native" if each == TARGET_PYTHON_PACKAGE else each for each in packages)
    # A generated configure script mentions every tool, so it is read only if it has no input.
    texts = (project.read_text(file) for file in system.marker_files if file != "configure")
    build_files = "".join(texts) or (project.read_text("configure") if name == "autotools" else "")
    tools = [
        tool
        for tool, pattern in _OPTIONAL_TOOLS.items()
        if re.search(pattern, build_files + settings.script, re.IGNORECASE)
        and not _reports_missing_program(expected_text, _PROGRAM_NAMES[tool])
    ]
    # Without a network the clone fails as it did, but only if git is there to try.
    tools += ["git"] if "Failed to clone" in expected_text else []
    needs = [need for need, pattern in _LANGUAGE_PATTERNS.items() if re.search(pattern, build_files)]
    needs += ["cuda"] if recipe.cuda else []
    may_emulate = settings.emulate is not False and not expects_execution_error
    plan = BuildPlan(
        settings=settings,
        selection=tuple(unit.source for unit in recipe.units),
        use_stubs=bool(recipe.units) and name != "cargo",
        provides_emulator=may_emulate,
        emulated_from="configure" if settings.emulate else None,
        # Without a failure to reach, a program that cannot run is itself the failure of a cross build.
        retries_emulated=may_emulate and bool(recipe.units or isinstance(recipe.expect, Expect)),
        actions=actions,
        needs=tuple(needs),
    )
    return plan, (*packages, *tools)


def join_expected_errors(recipe: Recipe) -> str:
    if not isinstance(recipe.expect, Expect):
        return ""
    messages = [f"{each.file or ''}: {each.message or ''}" for each in recipe.expect.diagnostics]
    return "\n".join([*to_string_tuple(recipe.expect.error or ""), *messages])


def _reports_missing_program(message: str, name_pattern: str) -> bool:
    absence = r"not found|not find|no such file|missing|required|no suitable|need|please install|unknown cmake command"
    return all(re.search(pattern, message, re.IGNORECASE) for pattern in (name_pattern, absence))
