"""Reduces a program of one or more units that fails to link or to run."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from harness.analysis.reduce.candidate import (
    CandidateFile,
    InterestingCandidate,
    ReductionCandidate,
    Tolerance,
)
from harness.analysis.reduce.context import INTERRUPTIONS, ReductionContext
from harness.analysis.reduce.forms import UnitForms
from harness.analysis.reduce.link_inputs import LinkInputs
from harness.analysis.reduce.model import Reduction
from harness.analysis.reduce.passes.constraints import Constraints
from harness.analysis.reduce.passes.outline import Outline
from harness.analysis.reduce.passes.schedule import add_main_function, run_passes
from harness.analysis.reduce.predicates.base import PhasePredicate
from harness.analysis.reduce.predicates.execution import RunPredicate
from harness.analysis.reduce.predicates.linking import (
    LinkPredicate,
    extract_symbol_names,
    is_undefined_symbol,
)
from harness.analysis.reduce.reference_search import ReferenceSearch
from harness.analysis.reduce.seeds import prune_tokens
from harness.analysis.reduce.units import list_translation_units
from harness.compilers.arguments import CompilerArgument, flatten_arguments
from harness.core.concurrency import parallel_map
from harness.errors import InvalidInputError
from harness.execution.commands import StepCommand

# The source as written keeps the user's macro names, so it is preferred unless it is this many times larger.
_MAX_WRITTEN_SIZE_RATIO = 2


class ProgramReduction:
    def __init__(self, context: ReductionContext) -> None:
        self._context = context
        self._forms: list[UnitForms] = []
        self._link_flags: Sequence[CompilerArgument] = ()
        self._predicate: PhasePredicate | None = None

    def run(self) -> Reduction | None:
        context = self._context
        try:
            if context.target.phase == "link":
                self._reduce_link_failure()
            else:
                self._reduce_run_failure()
        except INTERRUPTIONS:
            context.is_complete = False
        if context.best is None or self._predicate is None:
            return None
        reduction = context.verify_candidate(self._predicate, context.best)
        if reduction is None:
            return None
        unit = next(forms.unit for forms in self._forms if forms.unit.name == reduction.name)
        original_text = "".join(forms.preprocessed or forms.inlined_text for forms in self._forms)
        return replace(
            reduction,
            unit=unit.source,
            original_size=len(original_text.encode()),
            preprocessed=original_text,
            original_flags=flatten_arguments(dict.fromkeys([*unit.flags, *self._link_flags])),
        )

    def _find_link_command(self) -> StepCommand:
        commands, step = self._context.tree_compiler.session.commands, self._context.target.result.step
        build_commands = [item for item in (*commands.units, *commands.final_steps) if item.phase != "run"]
        return next((command for command in build_commands if command.argv == step.argv), build_commands[-1])

    def _load_units(self, inputs: LinkInputs) -> None:
        self._forms = [UnitForms(unit, self._context.tree_compiler) for unit in inputs.list_units()]
        self._link_flags = inputs.flags

    def _iterate_originals(self) -> Iterator[ReductionCandidate]:
        """Yield self-contained forms of the whole program, best first."""

        def list_files(forms: UnitForms) -> list[CandidateFile]:
            files = [forms.make_written_file()]
            if forms.unit.language in ("c", "c++") and forms.unit.is_c_family:
                expanded = forms.make_expanded_file(forms.project_code[0])
                is_smaller = sum(map(len, files[0].tokens)) > _MAX_WRITTEN_SIZE_RATIO * sum(
                    map(len, expanded.all_tokens)
                )
                files.insert(0 if is_smaller else 1, expanded)
            return [
                file if file.language == "rust" else file._replace(search_flags=("-c",)) for file in files
            ]

        alternatives = parallel_map(list_files, self._forms, self._context.executor.job_count)
        for index in range(max(map(len, alternatives), default=0)):
            yield ReductionCandidate(
                tuple(files[min(index, len(files) - 1)] for files in alternatives), self._link_flags
            )

    def _find_references(
        self, predicate: LinkPredicate | RunPredicate, original: InterestingCandidate
    ) -> None:
        search = ReferenceSearch(self._context, predicate, partial(predicate.add_reference, original))
        search.find_references(original.candidate.files[0])

    def _reduce_link_failure(self) -> None:
        context, target = self._context, self._context.target
        inputs = LinkInputs(context.tree_compiler, self._find_link_command(), context.executor.job_count)
        tree_predicate = LinkPredicate(context.tree_compiler, target.signature)
        undefined_names = extract_symbol_names(list(filter(is_undefined_symbol, target.errors)))
        inputs.minimize_inputs(
            lambda result: bool(tree_predicate.match_link_result(result)), undefined_names, context.deadline
        )
        self._load_units(inputs)
        compiler = context.open_failing_compiler([forms.unit.name for forms in self._forms])
        predicate = self._predicate = LinkPredicate(compiler, target.signature)
        original = context.best = context.find_first(predicate, self._iterate_originals(), Tolerance.ERRORS)
        if original is None:
            return
        self._find_references(predicate, original)
        if not predicate.references:
            context.note_missing_reference(protects_declarations=True)
        names = frozenset(extract_symbol_names(target.errors))
        constraints = Constraints(names, protects_declarations=not predicate.references, is_program=True)
        reducer = context.make_reducer(predicate, self._prune_files(predicate, original, constraints))
        run_passes(reducer, constraints)
        add_main_function(reducer)

    def _prune_files(
        self, predicate: LinkPredicate, seed: InterestingCandidate, constraints: Constraints
    ) -> InterestingCandidate:
        """Delete from each file what the uses of the failing symbol do not reach."""
        for file in seed.candidate.files:
            if file.language in ("c", "c++", "cuda") and not file.is_line_based:
                variants = prune_tokens(Outline(file.tokens), seed.error_indices[file.name], constraints)
                candidates = (seed.candidate.replace_file(file.name, tokens=tokens) for tokens in variants)
                seed = self._context.find_first(predicate, candidates, Tolerance.ERRORS) or seed
        return seed

    def _reduce_run_failure(self) -> None:
        context, target = self._context, self._context.target
        session = context.tree_compiler.session
        last_unit = session.commands.units[-1]
        if last_unit.language in ("rust", "cargo"):
            self._forms = [
                UnitForms(unit, context.tree_compiler) for unit in list_translation_units(last_unit, session)
            ]
        else:
            inputs = LinkInputs(context.tree_compiler, self._find_link_command(), context.executor.job_count)
            inputs.expand_archives()
            self._load_units(inputs)
        compiler = context.open_failing_compiler([forms.unit.name for forms in self._forms])
        predicate = self._predicate = RunPredicate(
            compiler, target.signature, context.trial.recipe, target.result
        )
        original = context.find_first(predicate, self._iterate_originals())
        if original is None:
            return
        self._find_references(predicate, original)
        # A panic identifies itself by its message, and safe Rust has no undefined behavior to drift into.
        if not predicate.references and not target.errors:
            raise InvalidInputError(
                "No configuration was found in which the program behaves correctly. Without one, a reduction "
                "cannot tell this failure from a program that merely has the same output.",
                "Add a matrix cell with `expect: pass`: another compiler, target, CPU or flags.",
            )
        if not predicate.references:
            context.note_missing_reference(protects_declarations=False)
        seed = predicate.evaluate(original.candidate, Tolerance.WARNINGS) or original
        constraints = Constraints(is_program=True, preserves_interfaces=True)
        run_passes(context.make_reducer(predicate, seed), constraints)
        if last_clean := predicate.enable_address_sanitizer():
            run_passes(context.make_reducer(predicate, last_clean), constraints)
        if predicate.check is not None:
            context.notes.append(f"Checked for undefined behavior with {predicate.check.description}.")
