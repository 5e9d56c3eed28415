"""Runs a candidate change in exactly the form in which it is reported."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from harness.analysis.workarounds import build_files
from harness.analysis.workarounds.model import (
    ApplyInstructions,
    ProjectChange,
    Workaround,
    get_failing_language,
    has_passed,
)
from harness.analysis.workarounds.repairs.context import ProjectSources
from harness.analysis.workarounds.repairs.source_text import BYTE_ENCODING, TextEdit
from harness.analysis.workarounds.requirements import (
    list_missing_files,
    list_rejected_flags,
    list_unlinked_libraries,
)
from harness.buildsystems.base import ProjectFiles
from harness.buildsystems.planning import detect_build_system
from harness.core import progress
from harness.core.redaction import redact_secrets
from harness.errors import UnavailableError
from harness.execution.executor import Executor
from harness.execution.trial import Trial
from harness.recipe.build import Build
from harness.recipe.model import Recipe
from harness.recipe.overrides import map_compiler_arguments
from harness.sources.diffs import make_unified_diff
from harness.sources.worktree import WorkTree
from harness.toolchains.package_lookup import find_packages

_MAX_REQUIREMENT_ROUNDS = 6
# Autoconf applies these only if the flags variable is unset.
_AUTOCONF_DEFAULT_FLAGS = "-g -O2"
_NO_REGENERATION = "ACLOCAL=true AUTOCONF=true AUTOHEADER=true AUTOMAKE=true"


class ChangeResult(NamedTuple):
    change: ProjectChange
    trial: Trial

    @property
    def has_passed(self) -> bool:
        return has_passed(self.trial)


class Verifier:
    """`recipe` is the whole build if there is one. `source_tree` is its work tree before `prepare` and `build`."""

    def __init__(self, executor: Executor, recipe: Recipe, failing: Trial, source_tree: WorkTree) -> None:
        self.executor = executor
        self.recipe = recipe
        self.failing = failing
        self.source_tree = source_tree
        self.is_whole_build = recipe.build is not None and not recipe.units
        # Results in which only a build step other than configuring, compiling and linking failed.
        self.incomplete_results: list[ChangeResult] = []
        only_source = next(iter(recipe.sources)) if len(recipe.sources) == 1 else "."
        self.source_directory = only_source if source_tree.has_directory(only_source) else "."

    def run_change(self, change: ProjectChange, fresh: bool = False) -> ChangeResult:
        """Run `change`, extended by the removal of rejected flags and by missing packages."""
        for _ in range(_MAX_REQUIREMENT_ROUNDS):
            trial = self.executor.run_trial(self.create_recipe(change), fresh)
            extended = self._add_missing_packages(self._remove_rejected_flags(change, trial), trial)
            result = ChangeResult(change, trial)
            if extended == change:
                break
            change = extended
        if trial.failed and all(failure.step.phase == "generate" for failure in trial.failed):
            self.incomplete_results.append(result)
        return result

    def confirm_result(self, result: ChangeResult) -> ChangeResult:
        """Units must pass twice, or a flaky failure would validate any change. A build is too slow to repeat."""
        return (
            result if self.is_whole_build or not result.has_passed else self.run_change(result.change, True)
        )

    def create_recipe(self, change: ProjectChange) -> Recipe:
        recipe = _remove_recipe_flags(self.recipe, change.removed_flags)
        if promotions := self.list_overridden_promotions(change):
            recipe = replace(recipe, flags=tuple(flag for flag in recipe.flags if flag not in promotions))
        patch = self.format_patch(self.get_patched_files(change))
        return replace(
            recipe,
            added_patches=(*recipe.added_patches, patch) if patch else recipe.added_patches,
            added_flags=recipe.added_flags + (() if recipe.build else change.all_flags),
            packages=(*recipe.packages, *change.packages),
            env=recipe.env | (self.get_environment(change) if recipe.build else {}),
        )

    def list_overridden_promotions(self, change: ProjectChange) -> list[str]:
        """Return the -Werror= options in a build recipe's `flags` that `change` demotes.

        They stand in for the user's options, which precede the project's own. `flags` would follow those.
        """
        demotions = set(change.all_flags) if self.recipe.build else set()
        return [
            flag
            for flag in self.recipe.flags
            if flag.replace("-Werror=", "-Wno-error=") in demotions - {flag}
        ]

    def has_delivered_flags(self, result: ChangeResult) -> bool:
        """Return False if the units that failed pass only because `create_recipe` removed a promotion."""
        demotions = {
            flag.replace("-Werror=", "-Wno-error=") for flag in self.list_overridden_promotions(result.change)
        }
        sources = {failure.step.source for failure in self.failing.failed}
        return all(
            demotions <= set(unit.step.argv) for unit in result.trial.units if unit.step.source in sources
        )

    def open_project(self, change: ProjectChange) -> ProjectSources:
        project = ProjectSources(self.source_tree)
        for path, content in change.files.items():
            project.set_text(path, content.decode(BYTE_ENCODING))
        return project

    def apply_edits(self, change: ProjectChange, edits: Iterable[TextEdit]) -> ProjectChange:
        texts = self.open_project(change).render_edits(edits)
        return replace(
            change, files=change.files | {path: text.encode(BYTE_ENCODING) for path, text in texts.items()}
        )

    def get_build(self) -> Build:
        """Return the project's build settings. For a script or plain units, the system is detected."""
        job = self.failing.plan.job if self.failing.plan else None
        build = job.build.settings if job and job.build else self.recipe.build or Build()
        directory = build.directory or self.source_directory
        system = detect_build_system(ProjectFiles(self.source_tree, directory)) or "script"
        return replace(
            build, directory=directory, system=system if build.system in ("auto", "script") else build.system
        )

    def get_patched_files(self, change: ProjectChange) -> Mapping[str, bytes]:
        if self.recipe.build is None or not change.flags or change.delivery == "environment":
            return change.files
        edits = build_files.add_flags(
            self.open_project(change), self.get_build(), change.flags, change.delivery
        )
        return self.apply_edits(change, edits).files

    def get_environment(self, change: ProjectChange) -> dict[str, str]:
        environment = self._get_flag_variables(change)
        project, build = self.open_project(change), self.get_build()
        is_autotools = self.recipe.build is not None and build.system == "autotools"
        edits_generated_file = is_autotools and build_files.list_generator_inputs(
            project, list(self.get_patched_files(change))
        )
        if edits_generated_file and build_files.has_outdated_generated_files(project, build.directory):
            # Regeneration would discard the patch, or fail under another Automake version.
            environment["MAKEFLAGS"] = f"{self.recipe.env.get('MAKEFLAGS', '')} {_NO_REGENERATION}".strip()
        return environment

    def _get_flag_variables(self, change: ProjectChange) -> dict[str, str]:
        if not change.flags or (self.recipe.build and change.delivery != "environment"):
            return {}
        system = self.get_build().system
        library_variable = {"autotools": "LIBS", "make": "LDLIBS", "script": "LDLIBS"}.get(system, "LDFLAGS")
        environment = {}
        for name, text in build_files.assign_flags_to_variables(change.flags, library_variable).items():
            default = (
                _AUTOCONF_DEFAULT_FLAGS
                if system == "autotools" and name in ("CFLAGS", "CXXFLAGS", "FFLAGS")
                else ""
            )
            environment[name] = f"{self.recipe.env.get(name, default)} {text}".strip()
        return environment

    def can_deliver(self, change: ProjectChange) -> bool:
        """Return whether the flags of `change` would reach the original commands."""
        if change.delivery != "environment":
            return self.get_patched_files(change) != change.files
        # The original commands may assign any variable that the recipe has.
        build = self.get_build()
        assignments = " ".join(
            [*build.options, *build.targets, build.script, *map("{}=".format, self.recipe.env)]
        )
        return not any(re.search(rf"\b{name}=", assignments) for name in self._get_flag_variables(change))

    def format_patch(self, files: Mapping[str, bytes], directory: str = ".") -> bytes:
        """Context shrinks where it has bytes that JSON output cannot carry: invalid UTF-8, or a secret."""
        diffs = []
        for path in sorted(files):
            name, original = posixpath.relpath(path, directory), self.source_tree.read_bytes(path)
            variants = (make_unified_diff(name, original, files[path], count) for count in (3, 2, 1, 0))
            diffs.append(
                next(filter(_is_printable, variants), None) or make_unified_diff(name, original, files[path])
            )
        return b"".join(diffs)

    def create_workaround(self, result: ChangeResult) -> Workaround:
        change, trial = result
        files = self.get_patched_files(change)
        is_inside = all(
            not posixpath.relpath(path, self.source_directory).startswith("../") for path in files
        )
        source_patch = self.format_patch(files, self.source_directory if is_inside else ".")
        # A package that only a later step needs was missing from the recipe, and not from the original build.
        changes_packages = bool(change.packages and list_missing_files(self.failing))
        is_applicable = not (changes_packages or change.removed_flags) and _is_printable(source_patch)
        notes = [
            f"{path} generates a patched file; change it too before regenerating."
            for path in build_files.list_generator_inputs(self.open_project(change), list(files))
        ]
        return Workaround(
            kind="packages" if changes_packages else "patch" if change.files else "flags",
            effect=change.effect,
            explanation="; ".join(change.descriptions),
            trial=trial,
            scope="build" if self.is_whole_build and result.has_passed else "units",
            language=next(iter(change.flags), get_failing_language(self.failing)),
            flags=change.all_flags,
            removed_flags=change.removed_flags,
            patch=(source_patch if self.recipe.build else self.format_patch(files)) or None,
            packages=change.packages,
            apply=ApplyInstructions(source_patch.decode() or None, self.get_environment(change))
            if is_applicable
            else None,
            notes=tuple(notes),
        )

    def _remove_rejected_flags(self, change: ProjectChange, trial: Trial) -> ProjectChange:
        for flag, replacement in list_rejected_flags(trial).items():
            if flag in change.all_flags or flag in change.removed_flags:
                continue
            original = change
            if _remove_recipe_flags(self.recipe, [flag]) != self.recipe:
                change = replace(change, removed_flags=(*change.removed_flags, flag))
                if replacement:
                    language = get_failing_language(trial)
                    change = replace(
                        change,
                        flags=change.flags | {language: (*change.flags.get(language, ()), replacement)},
                    )
            if self.recipe.build:
                change = self.apply_edits(
                    change, build_files.remove_flag(self.open_project(change), flag, replacement)
                )
            if change != original:
                # A patch also removes a machine option from the targets that accept it.
                is_target_specific = flag.startswith("-m") and change.files != original.files
                action = f"replaces {flag} with {replacement}" if replacement else f"removes {flag}"
                change = change.add_description(action, "avoids" if is_target_specific else "fixes")
        return change

    def _add_missing_packages(self, change: ProjectChange, trial: Trial) -> ProjectChange:
        requirements = list_missing_files(trial)
        # The log of a build that stopped in configure does not show which libraries it had.
        if any(result.step.phase == "configure" for result in self.failing.failed):
            requirements += list_unlinked_libraries(trial)
        if self.recipe.toolchain is not None or not requirements:
            return change
        # A header that the project generates is missing because an earlier step failed.
        stems = set(map(_get_stem, self.source_tree.list_paths()))
        requirements = [
            (kind, name)
            for kind, name in requirements
            if kind != "header" or "/" in name or _get_stem(name) not in stems
        ]
        with suppress(UnavailableError), progress.track_task("Looking up packages", 0):
            for (_, name), package in find_packages(
                self.recipe.target, requirements, self.recipe.suite
            ).items():
                if package not in (*self.recipe.packages, *change.packages):
                    change = replace(change, packages=(*change.packages, package))
                    change = change.add_description(f"installs {package}, which provides {name}", "fixes")
        return change


def _remove_recipe_flags(recipe: Recipe, flags: Iterable[str]) -> Recipe:
    removed = set(flags)
    if not removed:
        return recipe
    pattern = re.compile(rf"(?<![^\s=\"'])(?:{'|'.join(map(re.escape, removed))})(?![^\s\"'])")

    def filter_arguments(arguments: Iterable[str]) -> tuple[str, ...]:
        return tuple(pattern.sub("", argument) for argument in arguments if argument not in removed)

    build = recipe.build and replace(
        recipe.build,
        options=filter_arguments(recipe.build.options),
        targets=filter_arguments(recipe.build.targets),
        script=pattern.sub("", recipe.build.script),
    )
    return replace(
        map_compiler_arguments(recipe, filter_arguments),
        build=build,
        env={name: pattern.sub("", value) for name, value in recipe.env.items()},
    )


def _get_stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _is_printable(patch: bytes) -> bool:
    text = patch.decode(errors="replace")
    return redact_secrets(text).encode() == patch
