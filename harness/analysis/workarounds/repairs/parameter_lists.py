"""Finds the `()` in a declaration, and derives the parameters that belong there."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.analysis.workarounds.repairs.context import Repair, RepairContext, SourcePosition
from harness.analysis.workarounds.repairs.functions import (
    STATEMENT_KEYWORDS,
    TYPE_KEYWORDS,
    FunctionSite,
    format_parameters,
    get_return_type,
    list_parameters,
    replace_parameters,
    replace_return_type,
)
from harness.analysis.workarounds.repairs.includes import find_top_level_offset
from harness.analysis.workarounds.repairs.source_text import IDENTIFIER, SourceText, TextEdit
from harness.diagnostics.normalization import normalize_text

ADDS_PROTOTYPES = "replaces () with prototypes"
_MAX_TYPEDEF_DEPTH = 3


class EmptyParameterList(NamedTuple):
    """The `()` in the declaration of a function pointer or function type."""

    source: SourceText
    opening: int
    closing: int

    def fill(self, parameters: Sequence[str]) -> TextEdit:
        return self.source.replace_span(self.opening + 1, self.closing, format_parameters(parameters))


def find_empty_parameter_lists(
    context: RepairContext, names: Sequence[str], depth: int = 0
) -> list[EmptyParameterList]:
    """Return the `()` in the declarations of the function pointers `names`, and of their typedefs."""
    empty_lists: list[EmptyParameterList] = []
    type_names: list[str] = []
    for name in dict.fromkeys(names):
        if name in TYPE_KEYWORDS:
            continue
        pointer = rf"\(\s*\*[\s*(]*(?:const\s+)?{name}\s*(?:\[[^\]]*\]\s*|\([^()]*\)\s*)*\)+\s*\(\s*\)"
        pattern = rf"(?<=[\w*,])\s*{pointer}|\btypedef\b[^;]*?\b{name}\s*\)?\s*\(\s*\)"
        for source in context.find_visible_sources(name):
            for match in re.finditer(pattern, source.code):
                prefix = source.code[max(0, match.start() - 8) : match.start()]
                if not re.search(r"\b(return|else|do)$", prefix):
                    empty_lists.append(
                        EmptyParameterList(source, source.code.rindex("(", 0, match.end()), match.end() - 1)
                    )
            type_names += re.findall(
                rf"\b({IDENTIFIER})[\s*]+(?:\w+\s*,[\s*]*)*{name}\s*[;,=)\[]", source.code
            )
    # Of several declarations in the error's file, the one in scope is the last before the error.
    position = context.locate(context.error)
    if position is not None:
        empty_lists.sort(
            key=lambda item: (
                item.source is not position.source or item.opening > position.offset,
                -item.opening if item.source is position.source else 0,
            )
        )
    if depth < _MAX_TYPEDEF_DEPTH:
        type_names = [name for name in type_names if name not in STATEMENT_KEYWORDS and name not in names]
        empty_lists += find_empty_parameter_lists(context, type_names[:6], depth + 1) if type_names else []
    return empty_lists


def fill_parameter_list(empty_list: EmptyParameterList, parameters: Sequence[str]) -> Repair:
    source = empty_list.source
    declarations = declare_structures(SourcePosition(source, empty_list.opening), parameters)
    return Repair(ADDS_PROTOTYPES, [*declarations, empty_list.fill(parameters)])


def declare_structures(position: SourcePosition, parameters: Sequence[str]) -> list[TextEdit]:
    """A structure that first appears in a parameter list would be a new type, local to that list."""
    source, offset = position
    tags = dict.fromkeys(re.findall(r"\b(?:struct|union) \w+", " ".join(parameters)))
    undeclared = [tag for tag in tags if not re.search(rf"{tag}\s*[{{;\w]", source.code[:offset])]
    text = "".join(f"{tag};\n" for tag in undeclared)
    return [source.insert_text(find_top_level_offset(position), text)] if text else []


def copy_prototype(context: RepairContext, site: FunctionSite, model: FunctionSite) -> Iterator[Repair]:
    parameters = list_parameters(model)
    if site.parameter_spans and len(site.parameter_spans) != len(parameters):
        return
    return_type = get_return_type(model, context.project)
    edits = []
    if return_type.replace(" ", "") != get_return_type(site, context.project).replace(" ", ""):
        edits = replace_return_type(site, return_type)
    # A typedef that is declared later is spelled as the structure that it names.
    resolved = [_resolve_structure_typedefs(context, parameter) for parameter in parameters]
    for variant in dict.fromkeys([tuple(parameters), tuple(resolved)]):
        declarations = declare_structures(SourcePosition(site.source, site.name_start), variant)
        # The model's return type may be conditional, and then the declared one is right.
        for return_edits in [edits, []] if edits else [edits]:
            yield Repair(ADDS_PROTOTYPES, [*declarations, *return_edits, replace_parameters(site, variant)])


def enable_prototype_macro(context: RepairContext, sites: Sequence[FunctionSite]) -> Iterator[Repair]:
    """In `f PROTO((int))`, the macro discards the parameters unless the project detects a standard compiler."""
    for site in sites:
        macros = re.findall(IDENTIFIER, site.source.code[site.name_start : site.opening])[1:]
        edits = [
            source.replace_span(*match.span(2), match[1])
            for macro in macros
            for source in context.find_visible_sources(macro)
            for match in re.finditer(rf"#\s*define\s+{macro}\(\s*(\w+)\s*\)\s*(\(\s*\))", source.code)
        ]
        yield Repair(ADDS_PROTOTYPES, edits)


def probe_argument_types(
    context: RepairContext, empty_list: EmptyParameterList, count: int
) -> list[list[str]]:
    """Return the argument types of the failing call, as written and then without typedefs.

    No argument converts to a new structure type, so the compiler reports the type of each one.
    """
    errors = (
        context.compile_with_edits([empty_list.fill(["struct { char probe; }"] * count)]) if count else []
    )
    spellings: list[tuple[str, str]] = []
    for error in errors:
        text = normalize_text("\n".join(part.message for part in (error, *error.notes)))
        match = re.search(r"(?:argument is of type|passing) '([^']+)'(?: [{(]aka '([^']+)')?", text)
        is_in_call = error.file == context.error.file and (error.line or 0) >= (context.error.line or 0)
        if match and is_in_call and "incompatible type" in text:
            spellings.append((match[1], match[2] or match[1]))
    if len(spellings) < count or not count:
        return []
    variants = dict.fromkeys(tuple(pair[index] for pair in spellings[:count]) for index in (0, 1))
    return [
        [re.sub(r"^(?:(?:un)?signed |short )*(?:char|short int)$", "int", name) for name in names]
        for names in variants
    ]


def _resolve_structure_typedefs(context: RepairContext, parameter: str) -> str:
    for name in re.findall(rf"\b({IDENTIFIER})\s*\*", parameter):
        pattern = rf"\btypedef\s+((?:struct|union)\s+\w+)\s*(?:\{{[^{{}}]*\}}\s*)?{name}\s*[;,]"
        sources = [] if name in TYPE_KEYWORDS else context.find_sources(name)
        if match := next(filter(None, (re.search(pattern, source.code) for source in sources)), None):
            return re.sub(rf"(?<!struct )\b{name}\b", " ".join(match[1].split()), parameter, count=1)
    return parameter
