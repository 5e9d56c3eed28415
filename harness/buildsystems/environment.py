"""The shims, scripts and environment variables with which a job runs its project's build."""

import shlex

import msgspec
from msgspec.structs import replace

from harness.buildsystems.base import BUILD_SHIM_DIRECTORY, EMULATOR, BuildContext
from harness.buildsystems.interception import BUILD_LOG, INTERCEPTION_DIRECTORY, list_named_units
from harness.buildsystems.planning import BUILD_SYSTEMS
from harness.compilers.arguments import CompilerArgument, flatten_arguments, parse_arguments
from harness.compilers.languages import SOURCE_SUFFIXES, Language
from harness.compilers.targets import get_target
from harness.core.output_files import Content, Executable
from harness.jobs.model import BUSYBOX, WORK_DIRECTORY, XREPRO_ROOT, Job
from harness.runners.templates import render_template
from harness.toolchains.tools import SHIM_DIRECTORY, Argv, Tools, build_emulator_prefix

# Each language's variable, and its driver names: GCC's, clang's and then any others.
_COMPILERS: dict[Language, tuple[str, tuple[str, ...]]] = {
    "c": ("CC", ("gcc", "clang", "cc")),
    "c++": ("CXX", ("g++", "clang++", "c++")),
    "fortran": ("FC", ("gfortran", "gfortran")),
    "cuda": ("CUDACXX", ("nvcc", "nvcc")),
}
_BINUTILS_VARIABLES = ("AR", "NM", "OBJCOPY", "OBJDUMP", "RANLIB", "STRIP")
# The options whose separate value the shim could mistake for an input file.
_VALUE_OPTIONS = "-MT -MQ -include -imacros -x -I -isystem -D -L -Xlinker -Xclang --param -target".split()
# The build machine's GCC is not the compiler under test, so the errors that GCC 14 added must not stop a generator.
_LEGACY_C_FLAGS = tuple(
    f"-Wno-error={name}"
    for name in (
        "implicit-int",
        "implicit-function-declaration",
        "int-conversion",
        "incompatible-pointer-types",
    )
)
_EMULATOR_SCRIPT = """\
#!{busybox} sh
# shellcheck shell=sh
# Runs a program of the target. With --embedded, the program follows a two-line shell header.
run() {{ {command} "$@"; }}
[ "$1" != --embedded ] || {{
    script=$2 program=$2.$$.elf
    shift 2
    tail -n +3 "$script" >"$program" && chmod +x "$program" && run -0 "$script" "$program" "$@"
    status=$?
    rm -f "$program"
    exit "$status"
}}
[ "$(head -c 2 "$1")" != '#!' ] || exec "$@"
run "$@"
"""


class BuildEnvironment(msgspec.Struct, frozen=True):
    context: BuildContext
    # By path relative to the job's directory.
    files: dict[str, Content]


def create_build_environment(job: Job, tools: Tools) -> BuildEnvironment:
    """In a cross build only the triple-prefixed names reach the toolchain: `gcc` is the build machine's."""
    plan, request = job.build, job.toolchain.request
    assert plan is not None
    target = get_target(request.target)
    context = BuildContext(plan, target, get_target(request.host), tools)
    is_native = not context.is_cross or plan.emulated_from == "configure"
    triples = dict.fromkeys((target.triple, target.triple.replace("-linux", "-conda-linux")))
    prefixes = [*(f"{triple}-" for triple in triples), *([""] if is_native else [])]
    default_prefix = f"{BUILD_SHIM_DIRECTORY}/{prefixes[0]}"
    shims: dict[str, str] = {}
    if tools.build_machine_compiler:
        argv = (*tools.build_machine_compiler, *(() if request.native else _LEGACY_C_FLAGS))
        shims = dict.fromkeys(("cc", "gcc", "cc-for-build"), _format_wrapper(argv))
    env = tools.env | {"CROSS_COMPILE": prefixes[0], "CHOST": target.triple}
    env |= dict.fromkeys(("CC_FOR_BUILD", "BUILD_CC", "HOSTCC"), f"{BUILD_SHIM_DIRECTORY}/cc-for-build")

    compiler_names = {name for _, names in _COMPILERS.values() for name in names}
    programs = {
        name: _format_wrapper(argv) for name, argv in tools.shims.items() if name not in compiler_names
    }
    env |= {name: default_prefix + name.lower() for name in _BINUTILS_VARIABLES if name.lower() in programs}
    programs |= dict.fromkeys(("pkg-config", "pkgconf"), _format_wrapper(("/usr/bin/pkgconf",)))
    env["PKG_CONFIG"] = f"{default_prefix}pkg-config"
    is_clang = request.compiler is not None and request.compiler.name == "clang"
    for language, (variable, names) in _COMPILERS.items():
        if language in tools.drivers and language in ("c", *request.needs, *tools.unavailable_languages):
            programs |= dict.fromkeys(names, _render_shim(job, tools, language))
            env[variable] = default_prefix + names[is_clang]
            if is_clang or language == "cuda":
                shims[names[1]] = programs[names[1]]
    programs["cpp"] = _format_wrapper((env["CC"], "-E"))
    shims |= {prefix + name: text for prefix in prefixes for name, text in programs.items()}

    path = [BUILD_SHIM_DIRECTORY, *(directory for directory in tools.path if directory != SHIM_DIRECTORY)]
    context = replace(context, tools=replace(tools, env=env, path=path))
    scripts = BUILD_SYSTEMS[plan.settings.system].create_scripts(context)
    # The root has no Python bytecode and is read-only, so each run of Meson would compile its modules again.
    env |= {"PYTHONPYCACHEPREFIX": "/tmp/pycache"} | scripts.env
    # An object file from an earlier build must not stand in for its source. One without a rule is still there.
    invalidate_objects = "find . -type f \\( -name '*.o' -o -name '*.lo' \\) -exec touch -d @1 {} +"
    configure = "" if plan.settings.skipped_phase == "configure" else scripts.configure
    record_group = f"echo $$ >{INTERCEPTION_DIRECTORY}/group"
    # The shim tells a probe's new source from the project's by timestamps, which it compares in whole seconds.
    backdate = 't=@$(($(date +%s) - 2)); find "$WORK" -type f -newermt "$t" -exec touch -d "$t" {} +'
    prelude = f"{record_group}\n{backdate}" if plan.use_stubs and not plan.selection_script else record_group
    files: dict[str, Content] = {
        "configure.sh": f"{invalidate_objects}\n{configure}\n",
        "generate.sh": f"{prelude}\n{plan.selection_script or scripts.build}\n",
        **scripts.files,
        **{f"bin/{name}": Executable(text) for name, text in shims.items()},
    }
    if context.is_cross and target.qemu:
        # libtool's wrappers add the build's own libraries to LD_LIBRARY_PATH.
        library_path = shlex.quote(":".join(tools.library_path))
        emulator = shlex.join(build_emulator_prefix(job, tools))
        command = f'{emulator} -E LD_LIBRARY_PATH="$LD_LIBRARY_PATH":{library_path}'
        files["emulator"] = Executable(_EMULATOR_SCRIPT.format(busybox=BUSYBOX, command=command))
    return BuildEnvironment(context, {f"build/{name}": content for name, content in files.items()})


def _format_wrapper(argv: Argv) -> str:
    return f'#!{BUSYBOX} sh\nexec {shlex.join(argv)} "$@"\n'


def _render_shim(job: Job, tools: Tools, language: Language) -> str:
    plan, request = job.build, job.toolchain.request
    assert plan is not None

    def list_flags(argv: Argv, has_operands: bool) -> dict[str, list[str]]:
        flags = [flag for flag in parse_arguments(argv) if is_flag_for_language(flag, language)]
        options = [flag for flag in flags if flag.category != "input"]
        return {
            "compile": [*flatten_arguments(flag for flag in options if not flag.is_link_only), *search_flags],
            "link": [
                *flatten_arguments(flags if has_operands else options),
                *search_flags,
                *tools.link_flags,
            ],
        }

    search_flags = () if language == "cuda" else tools.compile_flags
    can_emulate = request.target != request.host and get_target(request.target).qemu is not None
    phases = {None: [], "generate": ["generate"], "configure": ["configure", "generate"]}[plan.emulated_from]
    return render_template(
        "shim.sh.j2",
        root=XREPRO_ROOT,
        work=WORK_DIRECTORY,
        busybox=BUSYBOX,
        emulator=EMULATOR,
        interception_directory=INTERCEPTION_DIRECTORY,
        log_file=BUILD_LOG,
        language=language,
        driver=tools.drivers[language],
        build_flags=list_flags(job.flags + job.added_flags, has_operands=True),
        # With a selection, `flags` describe the units, and must not change the results of configure checks.
        configure_flags=list_flags(
            (() if plan.selection else job.flags) + job.added_flags, has_operands=False
        ),
        # Compiling Fortran also writes the module files that later units read.
        is_stubbable="yes" if language != "fortran" else "''",
        value_options=_VALUE_OPTIONS,
        source_patterns=[f"*{suffix}" for suffix in SOURCE_SUFFIXES],
        named_units=list_named_units(plan),
        stops_early=plan.selection_script is None,
        emulated_phases=phases if can_emulate else [],
    )


def is_flag_for_language(flag: CompilerArgument, language: Language) -> bool:
    """A recipe's -std=gnu17 is for the C compiler alone: clang++ would reject it."""
    if flag.category == "standard" and language in ("c", "c++"):
        return ("++" in (flag.value or "")) == (language == "c++")
    return flag.category not in ("phase", "output")
