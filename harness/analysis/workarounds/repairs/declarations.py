"""Repairs for declarations that a newer language standard rejects."""

import re
from collections.abc import Iterator, Sequence

from harness.analysis.workarounds.repairs.context import Repair, RepairContext
from harness.analysis.workarounds.repairs.functions import find_function_sites
from harness.analysis.workarounds.repairs.source_text import IDENTIFIER, SourceText, TextEdit
from harness.compilers.languages import detect_language

_NEW_C_KEYWORDS = "bool true false nullptr constexpr static_assert thread_local alignas alignof typeof_unqual"
_NEW_CPP_KEYWORDS = (
    "requires concept char8_t consteval constinit co_await co_return co_yield nullptr constexpr"
)
_SYNTAX_ERROR = (
    r"^expected |keyword|two or more data types|cannot (be defined|combine)|useless|redeclaration of C"
    r"|in empty declaration|^storage class specified for"
)


def add_implicit_int(context: RepairContext) -> Iterator[Repair]:
    position = context.locate(context.error)
    if position is None or not context.match_message(
        r"defaults to '?int|no type or storage class|forbids declaration of '\w+' with no type"
    ):
        return
    source, offset = position
    description = "spells out implicit int"
    if parameter := context.match_message(
        r"^type of '(\w+)' defaults", r"^parameter '(\w+)' was not declared"
    ):
        for name in re.findall(
            rf"({IDENTIFIER})\s*\(", source.code[source.get_statement_start(offset) : offset + 200]
        ):
            for site in find_function_sites(source, name):
                if site.is_old_style and site.start <= offset <= (site.body_start or 0):
                    declared = source.find_identifier(parameter[1], site.closing, site.body_start)
                    yield Repair(
                        description,
                        [
                            source.insert_text(declared[0], "int ")
                            if declared
                            else source.insert_text(site.closing + 1, f"\n\tint {parameter[1]};")
                        ],
                    )
                    return
    start = source.get_statement_start(offset)
    type_offset = start + len(source.code[start:offset].rstrip("*( \t\r\n"))
    type_offset = (
        offset if not source.code[type_offset:offset].strip() else source.skip_whitespace(type_offset)
    )
    name_match = re.compile(IDENTIFIER).match(source.code, offset)
    sites = find_function_sites(source, name_match[0]) if name_match else []
    definition = next((site for site in sites if site.body_start is not None), None)
    is_void = (
        definition is not None
        and definition.name != "main"
        and not definition.returns_value
        and re.search(r"\breturn\s*;", definition.body) is not None
    )
    for type_name in ("void", "int") if is_void else ("int",):
        yield Repair(description, [source.insert_text(type_offset, f"{type_name} ")])


def match_return_statement(context: RepairContext) -> Iterator[Repair]:
    position = context.locate(context.error)
    if position is None:
        return
    source, offset = position
    start = source.code.rfind("return", source.get_statement_start(offset), offset + len("return"))
    end = source.get_statement_end(offset)
    if start < 0:
        return
    description = "matches return statements to their function's type"
    if context.match_message(r"'return' with no value|should return a value|return-statement with no value"):
        yield Repair(description, [source.replace_span(start, end, "return 0;")])
    elif context.match_message(
        r"'return' with a value|should not return a value|return-statement with a value"
    ):
        value = source.text[start + len("return") : end - 1].strip()
        is_constant = re.fullmatch(r"[\s(-]*\w+[\s)]*", value) is not None
        yield Repair(
            description,
            [source.replace_span(start, end, "return;" if is_constant else f"{{ {value}; return; }}")],
        )


def rename_new_keyword(context: RepairContext) -> Iterator[Repair]:
    """A rename retains the size and the conversions of a project's own `bool`, unlike the built-in type."""
    if not context.match_message(_SYNTAX_ERROR):
        return
    keywords = (_NEW_CPP_KEYWORDS if context.is_cpp else _NEW_C_KEYWORDS).split()
    for source, offset in context.list_error_positions():
        start, end = source.get_line_span(offset)[0], source.get_statement_end(offset)
        # A keyword that is declared precedes punctuation; one that is used as a type precedes a name.
        names = re.findall(
            rf"\b({'|'.join(keywords)})\s*[;,=}})\[]", source.code[start : min(end, start + 500)]
        )
        if names:
            yield rename_identifiers(context, list(dict.fromkeys(names)), "became a keyword")


def rename_identifiers(context: RepairContext, names: Sequence[str], reason: str) -> Repair:
    """Rename in every file of the unit's language, except those that take the name from a standard header."""
    edits: list[TextEdit] = []
    for name in names:
        for source in context.find_sources(name):
            is_cpp_file = detect_language(source.path) != "c"
            uses_standard_name = name in ("bool", "true", "false") and "<stdbool.h>" in source.code
            if (is_cpp_file and not context.is_cpp) or (
                uses_standard_name and source.path != context.unit_path
            ):
                continue
            edits += [
                source.insert_text(offset, "local_")
                for offset in source.find_identifier(name)
                if not _is_in_include(source, offset)
            ]
    return Repair(f"renames {', '.join(names)}, which {reason}", edits)


def move_standard_attribute(context: RepairContext) -> Iterator[Repair]:
    """A macro that expands to [[...]] under a newer standard is valid only at the start of a declaration."""
    position = context.locate(context.error)
    if position is None or not context.match_message(r"^expected |attribute"):
        return
    source, offset = position
    start = source.get_statement_start(offset)
    for token in re.compile(rf"({IDENTIFIER})\s+").finditer(
        source.code, start, source.get_line_span(offset)[1]
    ):
        definition = re.compile(rf"#\s*define\s+{token[1]}\s+\[\[")
        if token.start() > start and any(
            definition.search(other.code) for other in context.find_sources(token[1])
        ):
            edits = [source.insert_text(start, f"{token[1]} "), source.replace_span(*token.span(), "")]
            yield Repair("moves attributes to the start of their declaration", edits)


def _is_in_include(source: SourceText, offset: int) -> bool:
    directive = source.get_previous_directive(offset)
    return directive is not None and offset < directive.end and directive.name == "include"
