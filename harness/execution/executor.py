"""Turns recipes into trials. Nothing else runs a compiler, or decides how many run at once."""

import copy
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Self

from msgspec.structs import replace

from harness.cache.store import get_store
from harness.compilers.detection import Compiler, parse_compiler_version
from harness.compilers.targets import get_target, has_same_architecture
from harness.core import progress
from harness.core.concurrency import parallel_map
from harness.core.redaction import register_secrets
from harness.core.versions import has_prefix
from harness.errors import MissingUnitError, UnavailableError, XreproError, describe_os_error
from harness.execution.cache_keys import compute_outcome_key
from harness.execution.faults import MAX_FILE_BYTES
from harness.execution.planner import Plan, plan_job
from harness.execution.session import Session
from harness.execution.steps import execute_job, identify_compiler
from harness.execution.trial import Trial, parse_steps
from harness.execution.verdict import evaluate_verdict
from harness.execution.workspace import SessionOptions, TreeAccess, open_session
from harness.jobs.lockfile import Toolchain
from harness.jobs.model import Job, Outcome
from harness.recipe.document import Expect, SourceSection
from harness.recipe.model import Limits, Recipe
from harness.recipe.overrides import apply_overrides
from harness.runners.selection import RunnerSelector
from harness.settings import get_cache_directory
from harness.sources.scanner import SourceScanner
lazy from harness.execution.build_verdict import refine_build_verdict

# The assumed memory use of a compiler, for a recipe that sets no memory limit.
_DEFAULT_MEMORY_BYTES = 1 << 30

# Runs a job on another machine.
RemoteRunner = Callable[[Job], Outcome]


def get_default_job_count(recipes: Sequence[Recipe] = (), cores: int | None = None) -> int:
    with open("/proc/meminfo") as meminfo:
        available = re.search(r"MemAvailable:\s+(\d+)", meminfo.read())
    memory_limits = [recipe.limits.memory for recipe in recipes if recipe.limits.memory != Limits().memory]
    available_bytes = int(available[1]) << 10 if available else 0
    memory_bound = available_bytes // max(memory_limits, default=_DEFAULT_MEMORY_BYTES)
    return max(1, min(cores or os.process_cpu_count() or 1, memory_bound))


class Executor:
    def __init__(
        self,
        runner: str | None = None,
        job_count: int | None = None,
        fresh: bool = False,
        use_cache: bool = True,
        remote: RemoteRunner | None = None,
    ) -> None:
        """`fresh` replaces cached outcomes and reruns builds. Without `use_cache`, no outcome is cached."""
        self.runners = RunnerSelector(runner)
        self.job_count = job_count or get_default_job_count()
        self.fresh = fresh
        self.use_cache = use_cache
        self.remote = remote
        self._toolchain: Toolchain | None = None
        # The `--version` output of each compiler, by `_make_identity_key`.
        self._identities: dict[object, str] = {}
        self._semaphore = threading.BoundedSemaphore(self.job_count)

    def with_toolchain(self, toolchain: Toolchain) -> Self:
        """Return an executor that shares this one's resources, and runs every recipe on `toolchain`."""
        executor = copy.copy(self)
        executor._toolchain = toolchain
        return executor

    def run_trials(
        self, recipes: Sequence[Recipe], fresh: bool = False, label: str | None = None
    ) -> list[Trial]:
        """A fault of the environment gives an `unavailable` trial. An invalid recipe raises an error."""
        scanner = SourceScanner()
        with progress.track_task(label or "", len(recipes) if label else 0, "recipes") as advance:

            def run_recipe(recipe: Recipe) -> Trial:
                trial = self._run_recipe(recipe, fresh or self.fresh, scanner)
                advance(1)
                return trial

            # Twice as many jobs as may compile, so that downloads overlap compilation.
            return parallel_map(run_recipe, recipes, 2 * self.job_count)

    def run_trial(self, recipe: Recipe, fresh: bool = False) -> Trial:
        return self.run_trials([recipe], fresh)[0]

    def prefetch_toolchain(self, recipe: Recipe) -> None:
        """Start downloading the toolchain of a recipe that will be run. That run reports any error."""

        def fetch_toolchain() -> None:
            with suppress(XreproError, OSError):
                job = plan_job(recipe, toolchain=self._toolchain).job
                key = compute_outcome_key(job, self.runners.requested or "sandbox")
                if self.remote is None and not (key and get_store().lease_entry("outcomes", key).exists()):
                    self.runners.select_runner(job).prepare_environment(job)

        threading.Thread(target=fetch_toolchain, daemon=True).start()

    @contextmanager
    def open_session(
        self, recipe: Recipe, is_writable: bool = False, is_interactive: bool = False
    ) -> Iterator[Session]:
        """Keep the recipe's environment open for many commands. With `is_writable` the work tree is writable."""
        job = replace(plan_job(recipe, toolchain=self._toolchain).job, is_interactive=is_interactive)
        with self.open_job_session(job, "writable" if is_writable else "top-level") as session:
            _verify_compiler(recipe, identify_compiler(session).stdout)
            yield session

    def open_job_session(self, job: Job, access: TreeAccess = "top-level") -> AbstractContextManager[Session]:
        options = SessionOptions(self._semaphore, self.job_count, access)
        return open_session(job, self.runners.select_runner(job), options)

    def run_job(self, job: Job, rebuilds: bool = False) -> Outcome:
        runner = self.runners.select_runner(job)
        with open_session(
            job, runner, SessionOptions(self._semaphore, self.job_count, rebuilds=rebuilds)
        ) as session:
            identity = self._identities.get(_make_identity_key(job))
            return execute_job(session, runner.name, self.job_count, identity)

    def freeze_build(self, trial: Trial) -> Recipe | None:
        """Return a recipe without `build` that compiles the trial's failing units in its cached, built tree.

        The tree keeps the configure results of the trial's toolchain. Return None for any other failure.
        """
        if not trial.failed or any(result.step.phase != "compile" for result in trial.failed):
            return None
        with self.open_session(trial.recipe) as session:
            failed_argvs = {result.step.argv for result in trial.failed}
            pairs = zip(session.job.units, session.commands.units, strict=True)
            units = tuple(unit for unit, command in pairs if command.argv in failed_argvs)
            recipe = _move_to_built_tree(trial.recipe, session)
            packages = session.job.toolchain.request.packages
        return replace(recipe, build=None, packages=packages, units=units) if recipe and units else None

    def freeze_configuration(self, trial: Trial) -> Recipe | None:
        """Return a recipe that recompiles and relinks the trial's cached, built tree without configuring it."""
        with self.open_session(trial.recipe) as session:
            recipe, plan = _move_to_built_tree(trial.recipe, session), session.job.build
        if recipe is None or plan is None or plan.settings.system not in ("autotools", "cmake", "meson"):
            return None
        return replace(recipe, build=replace(plan.settings, skipped_phase="configure"))

    def _run_recipe(self, recipe: Recipe, fresh: bool, scanner: SourceScanner) -> Trial:
        plan = None
        try:
            plan = plan_job(recipe, toolchain=self._toolchain)
            trial = self._run_plan(recipe, plan, fresh, scanner)
            if _stopped_before_expected_failure(trial):
                assert recipe.build is not None
                continued = replace(recipe, build=replace(recipe.build, keep_going=True))
                retry = self._run_recipe(continued, fresh, scanner)
                trial = retry if retry.verdict == "reproduced" else trial
            return self._verify_emulated_crash(trial, scanner) if plan.job.toolchain.request.native else trial
        except MissingUnitError as error:
            return Trial(
                recipe=recipe, verdict="unavailable", reason=str(error), plan=plan, missing_unit=True
            )
        except UnavailableError as error:
            return Trial(recipe=recipe, verdict="unavailable", reason=str(error), plan=plan)
        except OSError as error:
            return Trial(recipe=recipe, verdict="unavailable", reason=describe_os_error(error), plan=plan)

    def _run_plan(self, recipe: Recipe, plan: Plan, fresh: bool, scanner: SourceScanner) -> Trial:
        job = scanner.scan_job(plan.job)
        key = compute_outcome_key(job, self.runners.requested or "sandbox") if self.use_cache else None
        cached = get_store().load_entry("outcomes", key, Outcome) if key and not fresh else None
        outcome = cached or (self.remote(job) if self.remote else self.run_job(job, rebuilds=fresh))
        compiler = _verify_compiler(recipe, outcome.identity)
        if identity_key := _make_identity_key(job):
            self._identities[identity_key] = outcome.identity
        if job.build:
            register_secrets([step.argv for step in outcome.steps if step.failed])
        if key and cached is None and _is_cacheable(job, outcome):
            get_store().save_entry("outcomes", key, outcome)
        results = parse_steps(outcome.steps, recipe.run)
        verdict, reason = evaluate_verdict(results, recipe.expect)
        trial = Trial(
            recipe=recipe,
            verdict=verdict,
            reason=reason,
            notes=plan.notes + outcome.notes,
            plan=plan,
            outcome=outcome,
            results=results,
            compiler=compiler,
            cached=cached is not None,
        )
        return refine_build_verdict(trial) if job.build else trial

    def _verify_emulated_crash(self, trial: Trial, scanner: SourceScanner) -> Trial:
        """A compiler crash under qemu counts only if it repeats and the cross compiler crashes too."""
        if not _has_crash(trial) or trial.plan is None:
            return trial
        retry = self._run_plan(trial.recipe, trial.plan, True, scanner)
        if not _has_crash(retry):
            return replace(
                retry, notes=(*retry.notes, "The compiler crashed once under qemu, and not on retry.")
            )
        overrides = {"native": None, "compiler": str(trial.compiler), "provider": "debian"}
        cross = self._run_recipe(apply_overrides(trial.recipe, overrides), False, scanner)
        if _has_crash(cross):
            note = f"The cross {cross.compiler} crashes too, so qemu is not the cause."
            return replace(retry, notes=(*retry.notes, note))
        detail = (
            cross.reason if cross.verdict == "unavailable" else f"The cross {cross.compiler} does not crash."
        )
        reason = f"The compiler crashed twice under qemu, possibly because of the emulator. {detail}"
        return replace(retry, verdict="unavailable", reason=reason)


def _move_to_built_tree(recipe: Recipe, session: Session) -> Recipe | None:
    """Return `recipe` with the session's built tree as its only source, or None if that tree is not cached."""
    directory = session.tree.layers["."]
    if directory.is_relative_to(session.directories.job.parent):
        return None
    return replace(
        recipe,
        origin=replace(recipe.origin, allowed_paths=(*recipe.origin.allowed_paths, directory)),
        sources={".": SourceSection(path=str(directory))},
        files={},
        patches=(),
        added_patches=(),
        prepare=(),
    )


def _make_identity_key(job: Job) -> object:
    """Return None for a local toolchain, which may change, and for rustc's, which has two compilers."""
    compiler = job.toolchain.request.compiler
    if compiler is None or compiler.name == "rustc":
        return None
    return job.toolchain.packages, job.toolchain.request.target, job.limits.memory, tuple(job.env.items())


def _has_crash(trial: Trial) -> bool:
    return any(error.kind == "crash" for error in trial.errors)


def _stopped_before_expected_failure(trial: Trial) -> bool:
    """A whole build stops at its first failure, which need not be the one that the original build met first."""
    recipe, build = trial.recipe, trial.plan.job.build if trial.plan else None
    if build is None or build.settings.keep_going or recipe.units or not isinstance(recipe.expect, Expect):
        return False
    is_mismatch = trial.verdict in ("different", "unavailable") and recipe.expect.phase != "configure"
    return is_mismatch and any(result.step.phase != "configure" for result in trial.failed)


def _is_cacheable(job: Job, outcome: Outcome) -> bool:
    """A limit, a failure under emulation or a program's failure on a nearly full disk may be due to the host."""
    failed = [step for step in outcome.steps if step.failed]
    if any(step.limit or job.toolchain.request.native for step in failed):
        return False
    ran_program = any(step.phase == "run" for step in outcome.steps)
    return not ran_program or shutil.disk_usage(get_cache_directory()).free >= MAX_FILE_BYTES


def _verify_compiler(recipe: Recipe, identity: str) -> Compiler:
    """Return the compiler that printed `identity`. A compiler other than the requested one gives no evidence."""
    actual, requested = parse_compiler_version(identity), recipe.compiler
    if actual is None:
        raise UnavailableError(
            f"The compiler is not GCC, clang or rustc. Its --version printed: {identity[:200]!r}"
        )
    # A package built from a release branch may report 12.2.1 and be listed as 12.2.0.
    prefix = ".".join(requested.version.split(".")[: None if recipe.toolchain else 2]) if requested else None
    if requested and (actual.name != requested.name or not has_prefix(actual.version, prefix)):
        raise UnavailableError(
            f"The recipe asks for {requested}, and its toolchain is {actual}.", "Correct 'compiler'."
        )
    triple = identity.partition("\n")[0]
    if (
        recipe.toolchain
        and actual.name != "rustc"
        and not has_same_architecture(get_target(recipe.target), triple)
    ):
        raise UnavailableError(
            f"The recipe's target is {recipe.target}, and its toolchain builds for {triple}."
        )
    return actual
