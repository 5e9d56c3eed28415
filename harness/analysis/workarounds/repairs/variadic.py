"""Repairs for functions that take a variable number of arguments only because they have no prototype."""

import re
from collections.abc import Iterator, Sequence

from harness.analysis.workarounds.repairs.context import Repair, RepairContext, SourcePosition
from harness.analysis.workarounds.repairs.functions import (
    FunctionSite,
    find_definition,
    find_function_sites,
    format_prototype,
    list_parameters,
    replace_parameters,
)
from harness.analysis.workarounds.repairs.includes import find_top_level_offset, insert_include
from harness.analysis.workarounds.repairs.source_text import TextEdit

# The number of arguments up to the format. Each has a counterpart for a va_list, whose name starts with `v`.
_FORMAT_POSITIONS = {"printf": 1, "fprintf": 2, "sprintf": 2, "snprintf": 3, "syslog": 2}
# An error that does not name the function is inside its definition.
_PROTOTYPE_ERRORS = (
    r"^(?:too (?:many|few) arguments to|implicit declaration of|call to undeclared) function '(\w+)'",
    r"^(?:type of '\w+' defaults|parameter '\w+' was not declared|number of arguments doesn't match)()",
)


def convert_format_wrapper(context: RepairContext) -> Iterator[Repair]:
    """Rewrite `die(format, a, b) { printf(format, a, b); }` with <stdarg.h>, and every declaration of it."""
    named = None if context.is_cpp else context.match_message(*_PROTOTYPE_ERRORS)
    name = named and (named[1] or context.error.function)
    definition = find_definition(context.find_sources(name), name, context.unit_path) if name else None
    if definition is None or definition.body_start is None or not definition.is_old_style:
        return
    source = definition.source
    names = [source.code[start:end] for start, end in definition.parameter_spans]
    for fixed_count in range(1, len(names)):
        if edits := _forward_arguments(definition, names[fixed_count - 1], names[fixed_count:]):
            break
    else:
        return
    parameters = [*list_parameters(definition)[:fixed_count], "..."]
    edits.append(source.insert_text(definition.body_start + 1, "\n\tva_list arguments;"))
    if "<stdarg.h>" not in source.code:
        edits.append(insert_include(SourcePosition(source, definition.start), "<stdarg.h>"))
    for other in [source] if definition.is_static else context.find_sources(definition.name):
        sites = find_function_sites(other, definition.name)
        if other is source or not any(site.is_static for site in sites):
            edits += [
                replace_parameters(site, parameters)
                for site in sites
                if site.body_start is None or other is source
            ]
    if context.match_message("implicit|undeclared") and (call := context.locate(context.error)):
        storage = "static " if definition.is_static else ""
        prototype = storage + format_prototype(definition, parameters, context.project)
        edits.append(call.source.insert_text(find_top_level_offset(call), prototype))
    yield Repair("passes variable arguments through <stdarg.h>", edits)


def _forward_arguments(definition: FunctionSite, last_fixed: str, names: Sequence[str]) -> list[TextEdit]:
    """Return no edit unless `names` occur only as the arguments that follow a format."""
    source, body_start = definition.source, definition.body_start or 0
    body_end = body_start + len(definition.body)
    pattern = re.compile(
        rf"(?:\(void\)\s*)?\b({'|'.join(_FORMAT_POSITIONS)})\s*(\([^;{{}}]*?\b{last_fixed}\s*),"
        rf"\s*{r'\s*,\s*'.join(names)}\s*\)\s*;"
    )
    calls = [
        call
        for call in pattern.finditer(source.code, body_start, body_end)
        if len(source.split_list(call.start(2) + 1, call.end(2))) == _FORMAT_POSITIONS[call[1]]
        and re.search(r"(?:[;{}):]|\belse)\s*$", source.statements[body_start : call.start()])
    ]
    if any(len(source.find_identifier(name, body_start, body_end)) != len(calls) for name in names):
        return []
    edits = []
    for call in calls:
        statements = [
            f"va_start(arguments, {last_fixed});",
            f"v{call[1]}{source.text[slice(*call.span(2))]}, arguments);",
            "va_end(arguments);",
        ]
        indentation = source.text[source.get_line_span(call.start())[0] : call.start()]
        is_own_line = not indentation.strip() and source.get_statement_start(call.start()) == call.start()
        text = f"\n{indentation}".join(statements) if is_own_line else f"{{ {' '.join(statements)} }}"
        edits.append(source.replace_span(*call.span(), text))
    return edits
