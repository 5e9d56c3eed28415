"""Runs the passes for files, flags, includes and each file's language until none makes progress."""

from collections.abc import Callable
from functools import partial

from harness.analysis.reduce.candidate import ReductionCandidate, Tolerance, affects_precompiled_header
from harness.analysis.reduce.engine import Reducer
from harness.analysis.reduce.passes import structure
from harness.analysis.reduce.passes.c_family import CFamilyPasses
from harness.analysis.reduce.passes.constraints import (
    Constraints,
    NameUsage,
    deletes_required_name,
    find_protected_indices,
)
from harness.analysis.reduce.passes.outline import Outline
from harness.analysis.reduce.predicates.signature import list_named_flags
from harness.analysis.reduce.tokens import Token, TokenSequence, tokenize
from harness.compilers.arguments import CompilerArgument, parse_arguments
from harness.diagnostics.normalization import normalize_option
lazy from harness.analysis.reduce.passes.fortran import FortranSyntaxTree
lazy from harness.analysis.reduce.passes.rust import RustSyntaxTree


def run_passes(reducer: Reducer, constraints: Constraints) -> None:
    _minimize_files(reducer, constraints)
    if constraints.preserves_interfaces:
        # In one file, the compiler checks that declarations agree, so they can be edited.
        _merge_files(reducer)
    _minimize_flags(reducer)
    _minimize_tokens(reducer, constraints)
    while True:
        previous_count = reducer.accepted_count
        _merge_files(reducer)
        for file in reducer.candidate.files:
            _minimize_includes(reducer, file.name)
        _minimize_flags(reducer)
        # Without a precompiled header, another round on C++ library headers is too slow.
        has_cxx_includes = any(file.includes and file.language != "c" for file in reducer.candidate.files)
        if reducer.accepted_count == previous_count or has_cxx_includes:
            return
        _minimize_tokens(reducer, constraints)


def _minimize_tokens(reducer: Reducer, constraints: Constraints) -> None:
    previous_count = None
    while reducer.accepted_count != previous_count:
        previous_count = reducer.accepted_count
        for file in reducer.candidate.files:
            if file.is_line_based or not file.tokens:
                reducer.try_edit_groups(file.name, structure.propose_line_deletions(file.tokens))
            elif file.language == "rust":
                _reduce_rust(reducer, file.name, constraints)
            elif file.language == "fortran":
                reducer.try_edit_groups(file.name, FortranSyntaxTree(file.tokens).propose_edits())
            else:
                CFamilyPasses(reducer, file.name, constraints).run_once()
        _minimize_files(reducer, constraints)


def _reduce_rust(reducer: Reducer, name: str, constraints: Constraints) -> None:
    tokens = reducer.candidate.get_file(name).tokens
    tree = RustSyntaxTree(tokens)
    declarators = list(tree.list_declarator_indices())
    usage = NameUsage(tokens, declarators, constraints.quoted_names)
    protected_names = constraints.quoted_names if constraints.protects_declarations else frozenset()
    protected_ids = {
        id(tokens[index]) for index in tree.list_item_name_indices() if tokens[index] in protected_names
    }

    def is_viable(edited: TokenSequence) -> bool:
        current = reducer.candidate.get_file(name).tokens
        old_ids, new_ids = set(map(id, current)), set(map(id, edited))
        return (
            protected_ids <= new_ids
            and not usage.has_dangling_use(old_ids, new_ids)
            and not deletes_required_name(constraints, current, edited)
            and (tree.root.has_error or not RustSyntaxTree(edited).root.has_error)
        )

    reducer.try_edit_groups(
        name, tree.propose_edits(set(reducer.best.error_indices.get(name, ()))), is_viable
    )


def _minimize_files(reducer: Reducer, constraints: Constraints) -> None:
    candidate = reducer.candidate
    if len(candidate.files) == 1:
        return
    optional = [
        file.name
        for file in candidate.files
        if not find_protected_indices(Outline(file.tokens), (), constraints)
    ]

    def build_candidate(names: list[str]) -> ReductionCandidate:
        files = (file for file in candidate.files if file.name in names or file.name not in optional)
        return candidate._replace(files=tuple(files))

    reducer.minimize_items(optional, build_candidate)


def _merge_files(reducer: Reducer) -> None:
    """Concatenate adjacent C-family files wherever the failure does not need separate compilation."""
    index = 0
    while index + 1 < len(files := reducer.candidate.files):
        first, second = files[index : index + 2]
        merged_candidates = [
            reducer.candidate._replace(files=(*files[:index], merged, *files[index + 2 :]))
            for head, tail in ((first, second), (second, first))
            for merged in [
                head._replace(
                    tokens=_concatenate_tokens(head.tokens, tail.tokens),
                    includes=tuple(dict.fromkeys(head.includes + tail.includes)),
                    flags=list(dict.fromkeys([*head.flags, *tail.flags])),
                )
            ]
        ]
        is_mergeable = (
            first.language == second.language
            and first.language != "fortran"
            and not (first.is_line_based or second.is_line_based)
        )
        if not is_mergeable or not any(map(reducer.try_candidate, merged_candidates)):
            index += 1


def _concatenate_tokens(head: TokenSequence, tail: TokenSequence) -> list[Token]:
    """Return `head` and `tail`, without the declarations of `tail` that `head` has from the same header."""
    existing = {
        tuple(head[item.start : item.end]) for item in Outline(head).top_level if item.kind != "directive"
    }
    declarations = (tail[item.start : item.end] for item in Outline(tail).top_level)
    return [*head, *(token for tokens in declarations if tuple(tokens) not in existing for token in tokens)]


def add_main_function(reducer: Reducer) -> None:
    """Define `main`, for a link failure that did not need the object that had it."""
    candidate = reducer.candidate
    is_library = any(flag.argv == ("-shared",) for flag in candidate.link_flags)
    if is_library or any("main" in file.tokens for file in candidate.files):
        return
    for file in reducer.candidate.files:
        if file.language in ("c", "c++") and not file.is_line_based:
            tokens = [*file.tokens, *tokenize("int main(void) { return 0; }")]
            if reducer.try_candidate(reducer.candidate.replace_file(file.name, tokens=tokens)):
                return


def _minimize_flags(reducer: Reducer) -> None:
    for file in reducer.candidate.files:
        _narrow_werror(reducer, file.name)
        flags = reducer.candidate.get_file(file.name).flags
        # Precompiling again for each subset would cost more than these flags do; they are minimized last.
        fixed = [flag for flag in flags if file.precompiles_includes and affects_precompiled_header(flag)]
        optional = [flag for flag in flags if flag not in fixed]
        _minimize_flag_list(reducer, optional, partial(_replace_flags, reducer.candidate, file.name, fixed))
    candidate = reducer.candidate
    reducer.minimize_items(candidate.link_flags, lambda flags: candidate._replace(link_flags=flags))


def _minimize_flag_list(
    reducer: Reducer,
    flags: list[CompilerArgument],
    build_candidate: Callable[[list[CompilerArgument]], ReductionCandidate],
) -> None:
    """Try the likeliest subsets before the search: the flags that the driver rejects, none, and the standard."""
    rejected = list_named_flags(reducer.best.errors, flags)
    for subset in [rejected] if rejected else [[], [flag for flag in flags if flag.category == "standard"]]:
        if len(subset) < len(flags) and reducer.try_candidate(build_candidate(subset), Tolerance.WARNINGS):
            flags = subset
            break
    # The driver cannot reject a flag that it is not given.
    if len(flags) > 1 or flags != rejected:
        reducer.minimize_items(flags, build_candidate, Tolerance.WARNINGS)


def _replace_flags(
    candidate: ReductionCandidate, name: str, fixed: list[CompilerArgument], flags: list[CompilerArgument]
) -> ReductionCandidate:
    return candidate.replace_file(name, flags=fixed + flags)


def _narrow_werror(reducer: Reducer, name: str) -> None:
    """Replace -Werror with -Werror=NAME; -Werror would reject each variable that a deletion leaves unused."""
    flags = reducer.candidate.get_file(name).flags
    warnings = {normalize_option(error.option) or "" for error in reducer.best.errors}
    narrowed = [flag for flag in flags if flag.argv != ("-Werror",)]
    if len(narrowed) < len(flags) and all(warning.startswith("-W") for warning in warnings):
        narrowed += parse_arguments((f"-Werror={warning[2:]}" for warning in sorted(warnings)), "gnu")
        reducer.try_candidate(reducer.candidate.replace_file(name, flags=narrowed), Tolerance.WARNINGS)


def _minimize_includes(reducer: Reducer, name: str) -> None:
    """A header whose name the code uses (`<map>` for `std::map`) is retained even if another includes it."""
    candidate = reducer.candidate
    file = candidate.get_file(name)
    required = [line for line in file.includes if line[len("#include <") : -1] in file.tokens]
    optional = [line for line in file.includes if line not in required]

    def build_candidate(lines: list[Token]) -> ReductionCandidate:
        includes = tuple(line for line in file.includes if line in (*required, *lines))
        return candidate.replace_file(name, includes=includes, precompiles_includes=False)

    reducer.minimize_items(optional, build_candidate)
    if reducer.candidate.get_file(name).precompiles_includes:
        reducer.try_candidate(build_candidate(optional))
