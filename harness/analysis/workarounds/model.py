"""A candidate change to a project, and a verified workaround."""

from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec.structs import replace

from harness.compilers.languages import Language, detect_language
from harness.execution.trial import Trial

# fixes: the cause is removed. avoids: the cause is not reached. silences: the error is no longer reported.
# guess: the failure is gone, but nothing shows that the program still means the same.
Effect = Literal["fixes", "avoids", "silences", "guess"]
# From best to worst.
EFFECTS: tuple[Effect, ...] = ("fixes", "avoids", "silences", "guess")
# Where a build receives added flags: its compiler variable, its flags variable, or the environment.
FlagDelivery = Literal["compiler", "flags", "environment"]


class ProjectChange(msgspec.Struct, frozen=True, kw_only=True):
    """Everything that a candidate changes, relative to the failing recipe."""

    # The new contents of edited files, by path in the work tree.
    files: dict[str, bytes] = {}
    flags: dict[Language, tuple[str, ...]] = {}
    delivery: FlagDelivery = "flags"
    # Flags of the recipe itself, which no patch can remove.
    removed_flags: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    descriptions: tuple[str, ...] = ()
    effect: Effect = "fixes"

    @property
    def all_flags(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(flag for flags in self.flags.values() for flag in flags))

    def add_description(self, description: str, effect: Effect) -> ProjectChange:
        descriptions = tuple(dict.fromkeys((*self.descriptions, description)))
        return replace(self, descriptions=descriptions, effect=get_worst_effect([self.effect, effect]))


class ApplyInstructions(msgspec.Struct, frozen=True):
    """With `patch` applied by -p1 at the top of the source and `env` exported, the original commands pass."""

    patch: str | None
    env: dict[str, str]


class BaselineCheck(msgspec.Struct, frozen=True):
    """The result of building a patch with another toolchain."""

    toolchain: str
    # not-applicable: the original does not build there.
    result: Literal["same-code", "different-code", "fails", "not-applicable", "unavailable"]
    # The units whose generated code was compared.
    unit_count: int = 0


class Workaround(msgspec.Struct, frozen=True, kw_only=True):
    kind: Literal["patch", "flags", "packages", "compiler", "cuda"]
    effect: Effect
    explanation: str
    # The run that verified the workaround.
    trial: Trial
    scope: Literal["units", "build"]
    # The language of the units that failed.
    language: Language = "c"
    flags: tuple[str, ...] = ()
    removed_flags: tuple[str, ...] = ()
    # With paths relative to the work tree.
    patch: bytes | None = None
    patch_name: str = "fix.patch"
    packages: tuple[str, ...] = ()
    compiler: str | None = None
    cuda: str | None = None
    # None if the workaround changes the toolchain, the packages or the commands.
    apply: ApplyInstructions | None = None
    baselines: tuple[BaselineCheck, ...] = ()
    # The program's new output, where nothing shows that it is correct.
    stdout: str | None = None
    notes: tuple[str, ...] = ()


def get_worst_effect(effects: Iterable[Effect]) -> Effect:
    return max(effects, key=EFFECTS.index)


def has_passed(trial: Trial) -> bool:
    return trial.verdict == "passed" and not trial.failed


def get_failing_language(trial: Trial) -> Language:
    """Return the language of the first failed step, or of the first unit if only a link or a run failed."""
    for result in (*trial.failed, *trial.units):
        if result.step.check:
            return result.step.check.language
        if language := detect_language(result.step.source or ""):
            return language
    return "cargo" if trial.compiler and trial.compiler.name == "rustc" else "c"
