"""The root layout and the commands of a job's toolchain."""

import re

from harness.compilers.drivers import DRIVER_NAMES
from harness.compilers.languages import Language
from harness.compilers.targets import Target, get_target
from harness.core.versions import get_major_version
from harness.jobs.lockfile import Toolchain
from harness.jobs.model import (
    BUILD_DIRECTORY,
    BUSYBOX,
    JOB_DIRECTORY,
    WORK_DIRECTORY,
    XREPRO_ROOT,
    Job,
    LocalToolchain,
)
from harness.packages.rootfs import RootLayout, list_static_programs
from harness.packages.subsets import FileSubset
from harness.toolchains.catalog import has_link_step
from harness.toolchains.host_tools import list_alternative_links
from harness.toolchains.model import (
    BINUTILS,
    CUDA_PREFIX,
    RUST_PREFIX,
    SHIM_DIRECTORY,
    TARGET_PREFIX,
    Argv,
    Tools,
    get_emulator_path,
)
from harness.toolchains.providers import get_provider
from harness.toolchains.providers.conda_forge import get_conda_triple

__all__ = [
    "SHIM_DIRECTORY",
    "Argv",
    "Tools",
    "build_emulator_prefix",
    "build_root_layout",
    "get_tools",
    "select_file_subset",
]

# The environment variable and the generic command name of each language's compiler.
_COMPILER_VARIABLES: dict[Language, tuple[str, str]] = {
    "c": ("CC", "cc"),
    "c++": ("CXX", "c++"),
    "fortran": ("FC", "gfortran"),
}


def build_root_layout(job: Job) -> RootLayout:
    toolchain = job.toolchain
    target = get_target(toolchain.request.target)
    toolkit = _get_toolkit_directory(target)
    links = [
        ("/usr/bin/sh", BUSYBOX),
        *list_alternative_links(toolchain.packages),
        *get_provider(toolchain).list_root_links(toolchain),
    ]
    if toolchain.cuda:
        runtime = f"libcudart.so.{get_major_version(toolchain.cuda)}"
        links += [(f"{toolkit}/nvvm", "../../nvvm"), (f"{toolkit}/lib/libcudart.so", runtime)]
    # An SDK's programs embed its installation path, so it is mounted at that path.
    sdk = [job.local_toolchain.path] if job.local_toolchain and job.local_toolchain.path else []
    directories = ("/dev", "/etc", "/proc", "/tmp", WORK_DIRECTORY, BUILD_DIRECTORY, JOB_DIRECTORY, *sdk)
    return RootLayout(
        toolchain.packages,
        toolkit,
        directories,
        tuple(links),
        toolchain,
        select_file_subset(job),
        list_static_programs(target),
    )


def select_file_subset(job: Job) -> FileSubset:
    """Return the smallest subset of the toolchain's files that contains everything that the job can read."""
    if job.build or job.prepare or job.local_toolchain:
        return "all"
    if any(unit.language in ("rust", "cargo") for unit in job.units):
        is_pure_rust = all(unit.language in ("rust", "cargo") for unit in job.units)
        uses_sanitizer = any("sanitize" in text for text in (_join_options(job), *job.env.values()))
        return "rust" if is_pure_rust and not uses_sanitizer else "all"
    return "all" if job.is_interactive or job.run or has_link_step(job.link, job.units) else "compile"


def _join_options(job: Job) -> str:
    unit_arguments = (argument for unit in job.units for argument in (*unit.flags, *(unit.arguments or ())))
    return " ".join(("", *job.flags, *job.added_flags, *unit_arguments))


def get_tools(job: Job) -> Tools:
    toolchain, local = job.toolchain, job.local_toolchain
    request = toolchain.request
    target = get_target(request.target)
    tools = _get_local_tools(local, target) if local else get_provider(toolchain).get_tools(toolchain)
    for language, (variable, name) in _COMPILER_VARIABLES.items():
        is_installed = language in ("c", *request.needs, *tools.unavailable_languages)
        if language in tools.drivers and is_installed:
            tools.shims[name] = tools.drivers[language]
            tools.env[variable] = f"{SHIM_DIRECTORY}/{name}"
            if not (local and local.image):
                tools.shims[DRIVER_NAMES["gcc"][language]] = tools.drivers[language]
    if request.compiler and request.compiler.name == "rustc":
        _add_rust(tools, toolchain, target)
    if toolchain.cuda:
        _add_cuda(tools, toolchain, target)
    if target.libc == "picolibc" and local is None:
        tools.link_flags += _list_picolibc_flags(job)
    tools.pkgconfig_directories = [
        *(f"{directory}/pkgconfig" for directory in tools.library_directories),
        *(f"{prefix}/share/pkgconfig" for prefix in tools.prefixes),
    ]
    if not (local and local.image):
        # Without this variable, pkg-config would find the build machine's libraries.
        tools.env["PKG_CONFIG_LIBDIR"] = ":".join(
            tools.pkgconfig_directories or [f"{TARGET_PREFIX}/lib/pkgconfig"]
        )
    if "build" in request.needs:
        # -B selects the host's assembler and linker, which the shims on PATH would otherwise replace.
        host_gcc = (BUSYBOX, "env", "-u", "CPATH", "/usr/bin/gcc", "-B/usr/bin/")
        tools.build_machine_compiler = tools.drivers["c"] if request.native else host_gcc
    has_conda_tools = any(package.role == "tools" for package in toolchain.packages)
    tools.path = [SHIM_DIRECTORY, *([f"{XREPRO_ROOT}/tools/bin"] if has_conda_tools else []), *tools.path]
    tools.env |= {"TRIPLE": target.triple, "WORK": WORK_DIRECTORY}
    return tools


def build_emulator_prefix(job: Job, tools: Tools) -> Argv:
    """Return the arguments that precede a target program. The target must have `qemu`."""
    request = job.toolchain.request
    cpu = job.run.cpu if job.run else None
    library_path = f"LD_LIBRARY_PATH={':'.join(tools.library_path)}"
    if request.target == request.host and not cpu:
        return (BUSYBOX, "env", library_path) if tools.library_path else ()
    # A host program uses the root's C library, with or without qemu.
    sysroot = tools.sysroot if request.target != request.host else None
    return (
        get_emulator_path(get_target(request.target).qemu),
        *(("-cpu", cpu) if cpu else ()),
        *(("-L", sysroot) if sysroot else ()),
        *(("-E", library_path) if tools.library_path else ()),
    )


def _get_local_tools(local: LocalToolchain, target: Target) -> Tools:
    tools = Tools(dict(local.drivers), sysroot=local.sysroot)
    if local.binutils:
        tools.shims = {name: (local.binutils + name,) for name in BINUTILS}
    if target.libc == "glibc":
        tools.add_multiarch_prefix("/usr", target.multiarch)
    return tools


def _list_picolibc_flags(job: Job) -> Argv:
    """Return the link flags that select picolibc, which Debian's RISC-V GCC does not link by default."""
    arguments = _join_options(job)
    # GCC rejects a repeated specs file.
    if re.search(r" -nostdlib\b|picolibc(pp)?\.specs", arguments):
        return ()
    flags: Argv = ("--specs=picolibc.specs",)
    if "--gc-sections" not in arguments and all(unit.language != "c++" for unit in job.units):
        # The specs file enables garbage collection, which would hide overflows and undefined references.
        # libstdc++ depends on it: its unused functions call system functions that picolibc does not define.
        flags += ("-Wl,--no-gc-sections",)
    if not re.search(r"[ ,](-T|--script)", arguments):
        # The default linker script starts at 0x80000000, beyond the reach of the default code model.
        flags += ("-Wl,--defsym=__flash=0x10000000,--defsym=__ram=0x20000000",)
    return flags


def _get_toolkit_directory(target: Target) -> str:
    return f"{CUDA_PREFIX}/targets/{target.cuda}"


def _add_rust(tools: Tools, toolchain: Toolchain, target: Target) -> None:
    host, target_linker = get_target(toolchain.request.host), f"{SHIM_DIRECTORY}/cc"
    tools.drivers["rust"] = (
        f"{RUST_PREFIX}/bin/rustc",
        f"--target={target.rust}",
        f"-Clinker={target_linker}",
    )
    tools.drivers["cargo"] = (f"{RUST_PREFIX}/bin/cargo",)
    tools.path.append(f"{RUST_PREFIX}/bin")
    for platform, linker in (
        (host, f"{RUST_PREFIX}/bin/{get_conda_triple(host)}-gcc"),
        (target, target_linker),
    ):
        name = platform.rust.replace("-", "_")
        tools.env |= {f"CARGO_TARGET_{name.upper()}_LINKER": linker, f"CC_{name}": linker}


def _add_cuda(tools: Tools, toolchain: Toolchain, target: Target) -> None:
    toolkit = _get_toolkit_directory(target)
    tools.compile_flags += (f"-I{toolkit}/include", f"-I{toolkit}/include/cccl")
    tools.link_flags += (f"-L{toolkit}/lib",)
    tools.library_path.append(f"{toolkit}/lib")
    if "cuda" in toolchain.request.needs and "c++" in tools.drivers:
        host_compiler = tools.drivers["c++"]
        tools.drivers["cuda"] = tools.shims["nvcc"] = (
            f"{CUDA_PREFIX}/bin/nvcc",
            *("-ccbin", host_compiler[0] if len(host_compiler) == 1 else f"{SHIM_DIRECTORY}/c++"),
            *("-target-dir", str(target.cuda)),
            "-forward-unknown-to-host-compiler",
        )
        tools.env["CUDACXX"] = f"{SHIM_DIRECTORY}/nvcc"
