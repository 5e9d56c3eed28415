"""Repairs for calls of a function that is declared without a prototype."""

import re
from collections.abc import Iterator, Sequence
from itertools import product

from harness.analysis.workarounds.repairs.context import Repair, RepairContext, SourcePosition
from harness.analysis.workarounds.repairs.functions import (
    FunctionSite,
    find_definition,
    find_function_sites,
    list_parameters,
    replace_parameters,
)
from harness.analysis.workarounds.repairs.includes import find_top_level_offset
from harness.analysis.workarounds.repairs.parameter_lists import (
    ADDS_PROTOTYPES,
    EmptyParameterList,
    copy_prototype,
    enable_prototype_macro,
    fill_parameter_list,
    find_empty_parameter_lists,
    probe_argument_types,
)
from harness.analysis.workarounds.repairs.redeclarations import remove_redeclaration
from harness.analysis.workarounds.repairs.source_text import IDENTIFIER


def repair_argument_count(context: RepairContext) -> Iterator[Repair]:
    """In C23, `()` declares no parameters."""
    if context.is_cpp or not context.match_message(r"^too many arguments to function"):
        return
    call = _find_call(context)
    named = context.match_message(r"function '(\w+)'")
    name = named[1] if named else call[0] if call else None
    if name is None:
        return
    name = context.get_written_name(name)
    declared = [context.locate(note) for note, _ in context.iterate_notes("declared here")]
    sites = [
        site
        for source in [position.source for position in declared if position]
        or context.find_visible_sources(name)
        for site in find_function_sites(source, name)
    ]
    yield from enable_prototype_macro(context, sites)
    # An empty definition may stand in for the function that another branch of an #if declares.
    for stub, model in product(sites, sites):
        if re.fullmatch(r"\{\s*\}", stub.body) and model.parameter_spans:
            yield Repair(ADDS_PROTOTYPES, [replace_parameters(stub, list_parameters(model))])
    sites = [site for site in sites if not site.parameter_spans]
    count = context.match_message(r"have (\d+)")
    argument_count = int(count[1]) if count else call[1] if call else 0
    if sites:
        yield from add_function_prototype(context, sites, argument_count)
        return
    # A call through a pointer: its parameters are the types of the arguments.
    for empty_list in find_empty_parameter_lists(context, [name])[:4]:
        for parameters in probe_argument_types(context, empty_list, argument_count):
            yield fill_parameter_list(empty_list, parameters)


def match_old_style_definition(context: RepairContext) -> Iterator[Repair]:
    """GCC reports the `()` that contradicts a K&R definition as a second error, and not as a note."""
    name = context.error.function
    if name and context.match_message(r"^number of arguments doesn't match prototype"):
        sources = context.find_visible_sources(name)
        if sites := [site for source in sources for site in find_function_sites(source, name)]:
            yield from add_function_prototype(context, sites, 0)


def pass_unused_arguments(context: RepairContext) -> Iterator[Repair]:
    """A direct call without arguments, of a handler that ignores its parameters."""
    call = _find_call(context) if context.match_message(r"^too few arguments to function") else None
    if call is None or call[1]:
        return
    name, _, position = call
    definition = find_definition(context.find_sources(name), name, context.unit_path)
    if definition is None:
        return
    names = [re.findall(IDENTIFIER, parameter)[-1:] for parameter in list_parameters(definition)]
    if not any(re.search(rf"\b{name[0]}\b", definition.body) for name in names if name):
        edit = position.source.insert_text(position.offset + 1, ", ".join("0" * len(names)))
        yield Repair("passes 0 for unused parameters", [edit])


def add_function_prototype(
    context: RepairContext, sites: Sequence[FunctionSite], argument_count: int
) -> Iterator[Repair]:
    """`sites` are the visible declarations of one function."""
    name = sites[0].name
    declarations = [site for site in sites if site.body_start is None and not site.parameter_spans]
    definition = find_definition(context.find_sources(name), name, context.unit_path)
    is_local = definition is not None and definition.source.path == context.unit_path
    for site in declarations if not is_local and context.find_system_headers(name) else ():
        yield from remove_redeclaration(context, SourcePosition(site.source, site.name_start), name)
    if definition is not None and definition.parameter_spans:
        for site in declarations:
            yield from copy_prototype(context, site, definition)
        if call := _find_call(context):
            for site in declarations:
                yield from _move_prototype(site, definition, call[2])
        return
    for site in declarations if definition is None else ():
        empty_list = EmptyParameterList(site.source, site.opening, site.closing)
        for parameters in probe_argument_types(context, empty_list, argument_count):
            yield fill_parameter_list(empty_list, parameters)
    if definition is not None and argument_count and (call := _find_call(context)):
        source, opening = call[2]
        closing = source.find_closing_bracket(opening) or opening
        if re.fullmatch(r"[\w\s,&\"'.]*", source.code[opening + 1 : closing]):
            edit = source.replace_span(opening + 1, closing, "")
            yield Repair("removes arguments that the callee does not take", [edit])


def _move_prototype(site: FunctionSite, definition: FunctionSite, call: SourcePosition) -> Iterator[Repair]:
    """The types of the parameters may be declared between `site` and the first call."""
    source = site.source
    end = source.get_statement_end(site.closing)
    if source is call.source and len(source.split_list(site.start, end - 1)) == 1:
        declaration = f"{source.text[site.start : site.opening]}({', '.join(list_parameters(definition))});\n"
        offset = find_top_level_offset(call)
        if offset >= end:
            edits = [source.delete_span(site.start, end), source.insert_text(offset, declaration)]
            yield Repair(ADDS_PROTOTYPES, edits)


def _find_call(context: RepairContext) -> tuple[str, int, SourcePosition] | None:
    """Return the callee's name, the argument count and the opening parenthesis of the call with the error."""
    named = context.match_message(r"function '(?:.*\W)?(\w+)(?:\[.*\])?'")
    name = context.get_written_name(named[1]) if named else IDENTIFIER
    callee = re.compile(rf"({name})\s*(?:\[[^\]]*\]\s*)*\)*\s*\(")
    for source, offset in context.list_error_positions():
        # GCC points at the callee, and clang at an argument or the closing parenthesis.
        start = offset
        if context.match_message("function call"):
            opening = next(source.iterate_enclosing_parentheses(offset), offset)
            start = len(re.sub(r"\w+[\s)]*$", "", source.code[max(0, opening - 100) : opening])) + max(
                0, opening - 100
            )
        match = callee.search(source.code, start, source.get_statement_end(offset))
        if match and (closing := source.find_closing_bracket(match.end() - 1)):
            return (
                match[1],
                len(source.split_list(match.end(), closing)),
                SourcePosition(source, match.end() - 1),
            )
    return None
