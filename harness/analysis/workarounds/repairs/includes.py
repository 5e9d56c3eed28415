"""Repairs for an undeclared name: a missing #include, feature macro or prototype."""

import posixpath
import re
from collections.abc import Iterator

from harness.analysis.workarounds.repairs.context import Repair, RepairContext, SourcePosition
from harness.analysis.workarounds.repairs.functions import (
    find_definition,
    find_function_sites,
    format_prototype,
    list_parameters,
)
from harness.analysis.workarounds.repairs.source_text import Directive, SourceText, TextEdit
from harness.analysis.workarounds.repairs.system_headers import CORE_HEADERS, find_cpp_header, to_cpp_header
from harness.compilers.languages import get_file_kind

_UNDECLARED_NAME_PATTERNS = (
    r"(?:implicit declaration of|call to undeclared|implicitly declaring)(?: library)? function '(\w+)'",
    r"^'(?:std::|::)?(\w+)'(?: in namespace 'std')? (?:undeclared|was not declared|has not been declared"
    r"|does not name a|is not a member of 'std)",
    r"(?:unknown type name|use of undeclared identifier|no (?:template|type|member) named) '(\w+)'"
    r"(?:$|;| in namespace 'std| in the global)",
    r"there are no arguments to '(\w+)' that depend",
    r"(?:undefined|incomplete|incomplete definition of) (?:type|template) '(?:const )?(?:struct |class )?"
    r"(?:std::(?:__\w+::)?)?(?:basic_)?(\w+)",
    r"(?:aggregate|variable) '(?:const )?std::(?:__\w+::)?(?:basic_)?(\w+).* incomplete type",
    r'^identifier "(\w+)" is undefined',
)
_MAX_PROJECT_HEADERS = 3


def declare_missing_name(context: RepairContext) -> Iterator[Repair]:
    name, position = _find_undeclared_name(context), _locate_use(context)
    if name is None or position is None:
        return
    source = position.source
    is_call = not context.is_cpp and context.match_message("function '") is not None
    definition = find_definition(context.find_sources(name), name, source.path) if is_call else None
    system_headers = _list_system_headers(context, name)
    is_local = definition is not None and definition.source.path == source.path
    # A project's definition of a core function, or one in a file of that name, is for systems that lack it.
    is_fallback = (
        definition is None or name in definition.source.path or not CORE_HEADERS.isdisjoint(system_headers)
    )
    if is_fallback and not is_local:
        for header in system_headers:
            edits = [insert_include(position, f"<{header}>")]
            yield Repair(f"includes <{header}>", edits, uses_standard_header=header in CORE_HEADERS)
        unit = context.project.get_source(context.unit_path)
        if system_headers and unit and not context.is_cpp:
            yield Repair("defines _GNU_SOURCE", [_define_feature_macro(unit)])
    for header in _list_project_headers(context, name, source):
        yield Repair(f'includes "{header}"', [insert_include(position, f'"{header}"')])
    if definition is not None and (is_local or not definition.is_static):
        storage = "static " if definition.is_static else "" if is_local else "extern "
        prototype = storage + format_prototype(definition, list_parameters(definition), context.project)
        # Types that the prototype uses may be declared between the includes and the caller.
        for offset in dict.fromkeys([find_include_offset(position), find_top_level_offset(position)]):
            yield Repair("declares functions before their use", [source.insert_text(offset, prototype)])


def insert_include(position: SourcePosition, header: str) -> TextEdit:
    """`header` has its quotes or angle brackets."""
    offset = find_include_offset(position, prefers_system=header.startswith("<"))
    return position.source.insert_text(offset, f"#include {header}\n")


def find_include_offset(position: SourcePosition, prefers_system: bool = False) -> int:
    """Return the start of a line after the includes that is compiled whenever `position` is."""
    source = position.source
    # For each open conditional, the candidates in its current branch, and whether it has an include.
    levels: list[list[tuple[Directive, bool]]] = [[]]
    has_include = [False]
    for directive in source.directives:
        if directive.end > position.offset:
            break
        is_file_scope = source.get_brace_depth(directive.start) == 0
        if directive.name.startswith("if"):
            levels.append([])
            has_include.append(False)
        elif directive.name.startswith("el"):
            levels[-1] = []
        elif directive.name == "endif" and len(levels) > 1:
            levels.pop()
            if has_include.pop() and is_file_scope:
                levels[-1].append((directive, False))
                has_include[-1] = True
        elif directive.name == "include" and is_file_scope:
            # <config.h> must stay first, and is not a system header.
            levels[-1].append((directive, directive.argument.startswith("<")))
            has_include[-1] = True
    candidates = [candidate for level in levels for candidate in level]
    system_includes = [candidate for candidate in candidates if candidate[1] and prefers_system]
    if candidates:
        return _skip_open_comment(source, (system_includes or candidates)[-1][0].end)
    first_token = source.skip_whitespace(3 if source.text.startswith("\xef\xbb\xbf") else 0)
    guard = re.compile(r"#\s*(?:ifndef\s+(\w+)\s*#\s*define\s+\1\b|pragma\s+once).*\n").match(
        source.code, first_token
    )
    return _skip_open_comment(source, guard.end()) if guard else first_token


def find_top_level_offset(position: SourcePosition) -> int:
    """Return the start of the line after the last file-scope declaration or directive before `position`."""
    source = position.source
    ends = [directive.end for directive in source.directives if directive.end <= position.offset]
    # The semicolons of a K&R parameter list are followed by the body, or by more parameters.
    pattern = r"[;}](?=[ \t\r]*\n)(?!(?:[^{}();]*;)*\s*\{)"
    for match in re.compile(pattern).finditer(source.statements):
        if match.end() <= position.offset:
            ends.append(source.get_line_span(match.start())[1])
    file_scope_ends = [end for end in ends if source.get_brace_depth(end) == 0]
    return _skip_open_comment(source, max(file_scope_ends, default=0))


def _skip_open_comment(source: SourceText, offset: int) -> int:
    """Advance past a comment that starts on the previous line and continues at `offset`."""
    opening = source.text.rfind("/*", 0, offset)
    is_open = opening > source.text.rfind("*/", 0, offset) and source.code[opening] == " "
    if not is_open or source.get_line_number(opening) != source.get_line_number(offset) - 1:
        return offset
    return source.get_line_span(source.text.find("*/", offset))[1]


def _find_undeclared_name(context: RepairContext) -> str | None:
    if match := context.match_message(*_UNDECLARED_NAME_PATTERNS):
        return match[1]
    variable = context.match_message(
        r"storage size of '(\w+)' isn't known", r"field '(\w+)' has incomplete type"
    )
    position = context.locate(context.error)
    if variable is None or position is None:
        return None
    statement = position.source.code[position.source.get_statement_start(position.offset) : position.offset]
    tag = re.search(r"\b(?:struct|union)\s+(\w+)", statement)
    return tag[1] if tag else None


def _locate_use(context: RepairContext) -> SourcePosition | None:
    """For an error in a dependency's header, return the project's #include that leads to it.

    For one in a grammar's action, return the end of the grammar's prologue in the generated parser.
    """
    # A name in a macro must be declared where the macro is expanded.
    positions = context.list_error_positions()
    position = next((item for item in positions if not item.source.is_in_directive(item.offset)), None)
    position = position or next(iter(positions), None)
    if position and context.error.file and context.error.file.endswith((".y", ".yy", ".l", ".ll")):
        pattern = (
            rf'(?ms)^#line \d+ "{re.escape(context.error.file)}"(?:(?!^#line).)*?^#\s*include.*?^(?=#line)'
        )
        if prologue := re.search(pattern, position.source.text[: position.offset]):
            return SourcePosition(position.source, prologue.end())
    includers = (context.locate_line(parent.file, parent.line or 1) for parent in context.error.included_from)
    return position or next(filter(None, includers), None)


def _list_system_headers(context: RepairContext, name: str) -> list[str]:
    pattern = r"(?:include (?:the header )?'?|#include |defined in header ')<([\w./]+)>"
    headers = [match[1] for _, match in context.iterate_notes(pattern)]
    is_qualified = context.match_message(r"\bstd\b") is not None
    cpp_headers = list(filter(None, [find_cpp_header(name)])) if context.is_cpp else []
    c_headers = [] if is_qualified and cpp_headers else context.find_system_headers(name)
    if context.is_cpp:
        # Only the <c...> header declares the name in std, and only the C header guarantees the global name.
        c_headers = [*map(to_cpp_header, c_headers), *c_headers]
    return list(dict.fromkeys([*headers, *c_headers[:4], *cpp_headers]))


def _list_project_headers(context: RepairContext, name: str, user: SourceText) -> list[str]:
    definition = re.compile(
        rf"#\s*define\s+{name}\b|\b(?:struct|union|enum|class)\s+{name}\s*[{{:]|\busing\s+{name}\s*="
        rf"|(?:\b(?:typedef|extern)\b[^;{{}}]*|\}}\s*)\b{name}\s*[;,\[]"
    )
    headers = [
        header.path
        for header in context.find_sources(name)
        if get_file_kind(header.path) == "header"
        and header.path != user.path
        and (definition.search(header.code) or find_function_sites(header, name))
    ]
    spellings = []
    for path in headers[:_MAX_PROJECT_HEADERS]:
        relative_path = posixpath.relpath(path, posixpath.dirname(user.path) or ".")
        if "/" in relative_path:
            spellings += [posixpath.basename(path), "/".join(path.split("/")[-2:])]
        spellings.append(relative_path)
    return list(dict.fromkeys(spellings))


def _define_feature_macro(unit: SourceText) -> TextEdit:
    offset = find_include_offset(SourcePosition(unit, 0))
    return unit.insert_text(offset, "#ifndef _GNU_SOURCE\n#define _GNU_SOURCE 1\n#endif\n")
