"""The `build` key of a recipe: its written form, its model and its validation."""

import posixpath
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from harness.compilers.shell_words import split_shell_words

BuildSystemName = Literal["auto", "autotools", "cmake", "meson", "make", "python", "cargo", "script"]
_NAMED_SYSTEMS: tuple[BuildSystemName, ...] = get_args(BuildSystemName)[:-1]
_ALIASES = {"autoconf": "autotools", "automake": "autotools", "setuptools": "python", "pip": "python"}


class BuildSection(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Either `script`, or a `system` with its `options` and `targets`."""

    system: Annotated[
        str | None,
        Meta(description="`autotools`, `cmake`, `meson`, `make`, `python` or `cargo`. Default: `auto`."),
    ] = None
    directory: Annotated[
        str | None,
        Meta(description="The project's directory in the work tree. Default: `.`, or the only source."),
    ] = None
    options: Annotated[
        str | list[str],
        Meta(description="Arguments for the configure step; for `make` and `cargo`, for that command."),
    ] = ""
    targets: Annotated[str | list[str], Meta(description="Targets to build. Default: the project's.")] = ""
    subdirectories: Annotated[
        str | list[str],
        Meta(
            description="For `autotools` and `make`: run make in each of these, in order, and not at the top."
        ),
    ] = ""
    script: Annotated[str | None, Meta(description="Bash commands that run the whole build.")] = None
    keep_going: Annotated[
        bool, Meta(description="Without `units`: continue after the first failure, as `make -k` does.")
    ] = False
    emulate: Annotated[
        bool | None,
        Meta(description="Run the target's programs under qemu during the build. Default: where required."),
    ] = None


class Build(Struct, frozen=True):
    """How to run a project's build. The planner resolves system `auto` and an empty `directory`."""

    system: BuildSystemName = "auto"
    directory: str = ""
    options: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    script: str = ""
    keep_going: bool = False
    emulate: bool | None = None
    subdirectories: tuple[str, ...] = ()
    # Set by searches only. Without "configure", the work tree must already be configured.
    skipped_phase: Literal["configure", "generate"] | None = None


def parse_build(value: str | BuildSection) -> Build:
    """Validate the value of `build`. Raise ValueError(cause, hint) if it is invalid."""
    section = BuildSection(system=value) if isinstance(value, str) else value
    directory = posixpath.normpath(section.directory) if section.directory else ""
    if directory.partition("/")[0] == ".." or directory.startswith("/"):
        raise ValueError(f"'build.directory' is outside the work tree: {directory}", "Use a relative path.")
    if section.script is not None:
        has_settings = section.system or section.options or section.targets or section.subdirectories
        if has_settings or not section.script.strip():
            raise ValueError(
                "'build.script' must be non-empty and excludes 'system', 'options', 'targets' and 'subdirectories'",
                "Put the whole build in the script, or remove it.",
            )
        return Build("script", directory, (), (), section.script, section.keep_going, section.emulate)
    name = (section.system or "auto").strip().lower()
    for system in _NAMED_SYSTEMS:
        if system == _ALIASES.get(name, name):
            options, targets = _split_arguments(section.options), _split_arguments(section.targets)
            subdirectories = _split_arguments(section.subdirectories)
            if subdirectories and system not in ("autotools", "make"):
                raise ValueError(
                    f"'build.subdirectories' does not apply to the system '{system}'",
                    "Set 'build.system' to autotools or make, or use 'build.targets'.",
                )
            return Build(
                system, directory, options, targets, "", section.keep_going, section.emulate, subdirectories
            )
    raise ValueError(
        f"invalid build system '{section.system}'",
        f"Use one of {', '.join(_NAMED_SYSTEMS)}, or a mapping such as {{script: COMMANDS}}.",
    )


def _split_arguments(value: str | list[str]) -> tuple[str, ...]:
    try:
        return tuple(split_shell_words(value) if isinstance(value, str) else value)
    except ValueError as error:
        raise ValueError(f"cannot split '{value}': {error}", "Close the quote, or write a list.") from None
