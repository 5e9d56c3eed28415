"""The repairs for compile errors, in the order in which they are tried."""

from collections.abc import Iterator

from harness.analysis.workarounds.repairs import (
    callbacks,
    cpp,
    declarations,
    portability,
    prototypes,
    redeclarations,
)
from harness.analysis.workarounds.repairs.context import Repair, RepairContext, RepairRule
from harness.analysis.workarounds.repairs.fixits import apply_fixit_hints
from harness.analysis.workarounds.repairs.includes import declare_missing_name
from harness.analysis.workarounds.repairs.obsolete_syntax import substitute_obsolete_syntax
from harness.analysis.workarounds.repairs.type_mismatches import cast_pointer
from harness.analysis.workarounds.repairs.variadic import convert_format_wrapper

_C_FAMILY_RULES: tuple[RepairRule, ...] = (
    cpp.qualify_dependent_member,
    convert_format_wrapper,
    declare_missing_name,
    prototypes.match_old_style_definition,
    redeclarations.resolve_conflicting_declarations,
    prototypes.repair_argument_count,
    prototypes.pass_unused_arguments,
    callbacks.match_callback_signature,
    declarations.add_implicit_int,
    declarations.match_return_statement,
    declarations.move_standard_attribute,
    declarations.rename_new_keyword,
    portability.widen_format_argument,
    portability.add_format_string,
    portability.sign_plain_char,
    substitute_obsolete_syntax,
    cpp.make_comparator_const,
    cpp.remove_invalid_template_member,
    cast_pointer,
)


def propose_repairs(context: RepairContext) -> Iterator[Repair]:
    rules = _C_FAMILY_RULES if context.language in ("c", "c++", "cuda") else ()
    proposed = set()
    for rule in (*rules, apply_fixit_hints):
        for repair in rule(context):
            if repair.edits and tuple(repair.edits) not in proposed:
                proposed.add(tuple(repair.edits))
                yield repair
