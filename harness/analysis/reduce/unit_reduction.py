"""Reduces one unit that fails to compile."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from msgspec.structs import replace

from harness.analysis.reduce.candidate import (
    CandidateFile,
    InterestingCandidate,
    ReductionCandidate,
    Tolerance,
)
from harness.analysis.reduce.compiler import CandidateCompiler
from harness.analysis.reduce.context import INTERRUPTIONS, ReductionContext, require_deterministic
from harness.analysis.reduce.forms import UnitForms
from harness.analysis.reduce.model import Reduction
from harness.analysis.reduce.original import OriginalUnit, list_compiler_modes
from harness.analysis.reduce.passes.c_family import MAX_FINE_GRAINED_TOKENS
from harness.analysis.reduce.passes.constraints import Constraints, extract_identifiers
from harness.analysis.reduce.passes.schedule import run_passes
from harness.analysis.reduce.predicates.compilation import CompilePredicate
from harness.analysis.reduce.predicates.signature import collect_warning_keys, list_named_flags
from harness.analysis.reduce.reference_search import ReferenceSearch
from harness.analysis.reduce.references import describe_overrides
from harness.analysis.reduce.seeds import CompileSeeds
from harness.analysis.reduce.sources.headers import is_toolchain_path
from harness.analysis.reduce.units import list_translation_units
from harness.compilers.arguments import flatten_arguments, parse_arguments
from harness.core.concurrency import run_concurrently
from harness.diagnostics.matching import is_same_file
from harness.diagnostics.normalization import extract_quoted_names
from harness.execution.trial import parse_step

_REPEAT_COUNT = 2
# static_assert, and its emulation by an array or a bit-field of negative size.
_ASSERTION_MESSAGE = re.compile(r"static.assert|negative")
_INCLUDE_LINE = re.compile(r"(?m)^\s*#\s*include")


class UnitReduction:
    def __init__(self, context: ReductionContext) -> None:
        self._context = context
        session, target = context.tree_compiler.session, context.target
        step = target.result.step
        commands = [command for command in session.commands.units if command.source == step.source]
        self._command = next((command for command in commands if command.argv == step.argv), commands[0])
        units = list_translation_units(self._command, session)
        self._unit = next(
            (unit for unit in units if is_same_file(unit.source, target.errors[0].file)), units[0]
        )
        self._original_flags = flatten_arguments(self._unit.flags)
        if not any((error.option or "").startswith("-W") for error in target.errors):
            # -Werror is not the cause, and would reject every seed that has an unused variable.
            self._unit = self._unit._replace(
                flags=[flag for flag in self._unit.flags if flag.argv != ("-Werror",)]
            )
        # Any declaration can matter to a crash, or to an error in a library's header.
        drops_prototypes = self._unit.language == "c" and all(
            error.kind == "compile" and not is_toolchain_path(error.file or "/") for error in target.errors
        )
        self._forms = UnitForms(self._unit, context.tree_compiler, drops_prototypes)
        # A verification uses only the signature of a predicate, so this one needs no session of its own.
        self._predicate = CompilePredicate(context.tree_compiler, target.signature)

    @cached_property
    def _compiler(self) -> CandidateCompiler:
        return self._context.open_failing_compiler([self._unit.name])

    def run(self) -> Reduction | None:
        context = self._context
        try:
            reduction = self._search()
        except INTERRUPTIONS:
            context.is_complete = False
            reduction = self._verify_best_so_far()
        if reduction is None:
            return None
        is_driver_error = context.target.errors[0].kind == "driver"
        if not reduction.references and context.is_complete and not is_driver_error:
            is_protected = context.target.errors[0].kind == "compile" and (
                self._unit.is_c_family or self._unit.language == "rust"
            )
            context.note_missing_reference(is_protected)
        is_crash = any(error.kind == "crash" for error in reduction.errors)
        needs_include_free = (
            is_crash and self._unit.language in ("c", "c++") and _INCLUDE_LINE.search(reduction.source)
        )
        forms = self._forms
        # A rejected flag would fail the preprocessor too.
        original_text = forms.source_text if is_driver_error else forms.search_input or forms.inlined_text
        return replace(
            reduction,
            unit=self._unit.source,
            original_size=len(original_text.encode()),
            preprocessed=forms.preprocessed or forms.inlined_text if is_crash else "",
            original_flags=self._original_flags,
            include_free=self._make_include_free(reduction) if needs_include_free else None,
        )

    def _make_predicate(self) -> CompilePredicate:
        target = self._context.target
        return CompilePredicate(self._compiler, target.signature, collect_warning_keys([target.result]))

    def _preprocess(self, file: CandidateFile) -> list[str]:
        return self._predicate.map_configurations(
            lambda compiler, flags: compiler.preprocess_file(file, flags)
        )

    def _find_first(self, files: Iterable[CandidateFile]) -> InterestingCandidate | None:
        # A crate's dependencies are not available, and neither are the Fortran modules of other libraries.
        tolerance = Tolerance.WARNINGS if self._unit.is_c_family else Tolerance.ERRORS
        return self._context.find_first(
            self._predicate, (ReductionCandidate((file,)) for file in files), tolerance
        )

    def _find_references(self, modes: Sequence[tuple[str, ...]]) -> tuple[str, ...] | None:
        """Add the references to the predicate. Return the cheapest of `modes` in which the original fails."""
        if self._context.executor.job_count == 1 or self._context.target.errors[0].kind != "compile":
            return self._search_references(modes, is_concurrent=False)
        # Tokenizing needs no compiler, so it overlaps the compiles if the preprocessor runs before them.
        return run_concurrently(
            self._forms.prefetch_tokens, lambda: self._search_references(modes, is_concurrent=True)
        )[1]

    def _search_references(
        self, modes: Sequence[tuple[str, ...]], is_concurrent: bool
    ) -> tuple[str, ...] | None:
        predicate = self._predicate = self._make_predicate()
        original = OriginalUnit(self._forms, self._make_predicate(), modes)
        search = ReferenceSearch(
            self._context,
            predicate,
            lambda reference: predicate.add_reference(original.compile_in_reference(reference), reference),
            original.prefetch_reference,
        )
        template = self._forms.make_file([])._replace(search_flags=modes[0])
        if is_concurrent:
            _, mode = run_concurrently(lambda: search.prefetch_first(template), original.find_failing_mode)
        else:
            mode = original.find_failing_mode()
        if mode is not None:
            search.find_references(template._replace(search_flags=mode))
        predicate.start_workers()
        return mode

    def _search(self) -> Reduction | None:
        context, errors = self._context, self._context.target.errors
        modes, mode = list_compiler_modes(self._unit, errors), None
        if errors[0].kind == "driver":
            if reduction := self._verify_rejected_flag():
                return reduction
        elif (mode := self._find_references(modes)) is None:
            self._check_determinism()
        if mode is not None and self._unit.language != "cuda":
            modes = [mode]
        seeds = CompileSeeds(self._forms, errors, modes, self._find_first, self._preprocess)
        is_flow_sensitive = "-S" in (mode or ())
        references = self._predicate.references
        for required_references in [references, []] if references else [[]]:
            constraints = Constraints(
                quoted_names=extract_identifiers(
                    name
                    for error in errors
                    for item in (error, *error.notes)
                    for name in extract_quoted_names(item)
                ),
                required_names=extract_identifiers(
                    name for target in context.target.signature.targets for name in target.list_quoted_names()
                ),
                protects_declarations=not required_references and errors[0].kind == "compile",
                is_assertion=any(_ASSERTION_MESSAGE.search(error.message) for error in errors),
                preserves_values=is_flow_sensitive and errors[0].kind == "compile",
            )
            self._predicate = self._make_predicate()
            self._predicate.references += required_references
            for seed in seeds.iterate_seeds(constraints):
                reducer = context.make_reducer(self._predicate, seed)
                run_passes(reducer, constraints)
                if reduction := context.verify_candidate(self._predicate, reducer.best):
                    return reduction
                self._predicate = self._make_predicate()
                self._predicate.references += required_references
            context.notes += [
                f"The original compiles with {describe_overrides(reference.overrides)}, but no reduced form does."
                for reference in required_references
            ]
        self._check_determinism()
        return None

    def _verify_rejected_flag(self) -> Reduction | None:
        """If the driver's error names one flag, an empty file with that flag needs no search."""
        target, file = self._context.target, self._forms.make_file([])
        flags = list_named_flags(target.errors, file.flags)
        if len(flags) != 1:
            return None
        candidate = ReductionCandidate((file._replace(flags=flags),))
        return self._context.verify_candidate(
            self._predicate, InterestingCandidate(candidate, target.result, target.errors)
        )

    def _check_determinism(self) -> None:
        session, signature = self._context.tree_compiler.session, self._context.target.signature
        steps = [parse_step(session.run_step(self._command)) for _ in range(_REPEAT_COUNT)]
        require_deterministic([bool(signature.find_errors(step)) for step in steps])

    def _verify_best_so_far(self) -> Reduction | None:
        """After an interruption, the best candidate may still be larger than the source as written."""
        context, target = self._context, self._context.target
        written = InterestingCandidate(
            ReductionCandidate((self._forms.make_line_file(),)), target.result, target.errors
        )
        candidates = sorted(
            filter(None, (context.best, written)), key=lambda item: len(item.candidate.files[0].render_text())
        )
        return next(
            filter(None, (context.verify_candidate(self._predicate, item) for item in candidates)), None
        )

    def _make_include_free(self, reduction: Reduction) -> tuple[str, str] | None:
        """Return the preprocessed form that compiler maintainers ask for, with unused declarations deleted."""
        context = self._context
        path = self._compiler.session.write_input(f"reduced/{reduction.name}", reduction.source)
        unit = self._unit._replace(path=path, directory=".", flags=parse_arguments(reduction.flags, "gnu"))
        self._predicate = self._make_predicate()
        context.best = None
        with suppress(*INTERRUPTIONS):
            modes = list_compiler_modes(unit, reduction.errors)
            seeds = CompileSeeds(
                UnitForms(unit, self._compiler), reduction.errors, modes, self._find_first, self._preprocess
            )
            seed = seeds.find_preprocessed_seed(Constraints())
            context.best = seed
            if seed is not None and len(seed.candidate.files[0].tokens) < MAX_FINE_GRAINED_TOKENS // 4:
                run_passes(context.make_reducer(self._predicate, seed), Constraints())
        name = posixpath.splitext(unit.name)[0] + (".i" if unit.language == "c" else ".ii")
        if context.best is not None:
            # It must crash with the flags that are reported for the main result.
            best = context.best._replace(
                candidate=context.best.candidate.replace_file(unit.name, flags=unit.flags)
            )
            if verified := context.verify_candidate(self._predicate, best, [name]):
                return name, verified.source
        context.notes.append(
            "The crash does not occur in a preprocessed form, so there is none without #include."
        )
        return None
