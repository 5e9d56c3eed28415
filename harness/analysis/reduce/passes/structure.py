"""C and C++ edits on the outline: declarations, members, bodies, statements and parameters."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from harness.analysis.reduce.edits import Edit, EditGroup, delete_ranges, replace_range
from harness.analysis.reduce.passes.conditionals import CONDITIONAL, iterate_conditionals
from harness.analysis.reduce.passes.outline import ATTRIBUTES, QUALIFIERS, Declaration, Outline, is_identifier
from harness.analysis.reduce.passes.reachability import Reachability
from harness.analysis.reduce.tokens import TokenSequence, tokenize

_OBJECT_MACRO = re.compile(r"#\s*define\s+(\w+)\b(?!\()(.*)")


def propose_deletions(
    reachability: Reachability, unreachable: list[Declaration], is_small: bool
) -> Iterator[EditGroup]:
    """Yield deletions of declarations, bodies and statements. Spans that contain a root need `is_small`."""
    outline = reachability.outline
    tokens = outline.tokens

    def delete_spans(index: int, spans: list[range]) -> Iterator[EditGroup]:
        # A span with a diagnostic location is rarely deletable, and would make its whole group fail.
        root_spans = [span for span in spans if reachability.contains_root(span.start, span.stop)]
        yield EditGroup(index, [delete_ranges(tokens, span) for span in spans if span not in root_spans])
        if is_small:
            yield from (EditGroup(index, [delete_ranges(tokens, span)]) for span in root_spans)

    def list_spans(declarations: list[Declaration]) -> list[range]:
        # The directives of a conditional can only be deleted together.
        deletable = (item for item in declarations if not CONDITIONAL.match(tokens[item.start]))
        return [range(declaration.start, declaration.end) for declaration in deletable]

    for are_directives in (False, True):
        selected = [
            declaration for declaration in unreachable if (declaration.kind == "directive") == are_directives
        ]
        yield from delete_spans(
            -1, list_spans([declaration for declaration in selected if not declaration.is_member])
        )
    by_name: dict[str, list[Declaration]] = {}
    for declaration in reachability.live:
        if not declaration.is_member:
            by_name.setdefault(declaration.names[0] if declaration.names else "", []).append(declaration)
    for group in by_name.values():
        yield from delete_spans(group[0].start, list_spans(group))
    for declaration in reachability.live:
        if declaration.body is None:
            continue
        if declaration.colon is not None:
            yield EditGroup(
                declaration.start, [delete_ranges(tokens, range(declaration.colon, declaration.body))]
            )
        if declaration.kind == "class":
            yield from delete_spans(declaration.start, list_spans(declaration.children))
            continue
        if not reachability.contains_root(declaration.start, declaration.end):
            yield EditGroup(declaration.start, [delete_body(outline, declaration)])
        for brace in range(declaration.body, declaration.end):
            if tokens[brace] == "{":
                yield from delete_spans(declaration.start, outline.split_statements(brace)[::-1])
    yield from propose_conditional_deletions(tokens)


def propose_simplifications(outline: Outline) -> Iterator[EditGroup]:
    """Yield edits that simplify a declaration without deleting it."""
    tokens = outline.tokens
    occurrences: dict[str, list[int]] = {}
    for index, token in enumerate(tokens):
        occurrences.setdefault(token, []).append(index)
    yield EditGroup(-1, list(delete_attributes(outline, range(len(tokens) - 1))))
    yield EditGroup(-1, list(delete_extern_specifiers(outline)))
    yield from (EditGroup(-1, [edit]) for edit in _expand_macros(tokens, occurrences))
    namespaces = [declaration for declaration in outline.declarations if declaration.kind == "namespace"]
    yield EditGroup(-1, [_unwrap_namespace(outline, namespace, occurrences) for namespace in namespaces])
    for declaration in outline.declarations:
        head = range(declaration.start, declaration.end if declaration.body is None else declaration.body)
        edits: list[Edit] = []
        if declaration.kind == "namespace":
            edits += _merge_namespaces(outline, declaration)
        elif declaration.parameter_declarations:
            yield EditGroup(-1, [convert_to_prototype(outline, declaration)])
        elif declaration.kind == "function":
            yield from (EditGroup(-1, [edit]) for edit in _move_into_class(outline, declaration))
            edits += make_return_type_void(outline, declaration)
            yield EditGroup(declaration.start, list(_delete_parameters(outline, declaration, occurrences)))
        elif declaration.kind == "class" and declaration.body is not None:
            edits += _simplify_class(outline, declaration, declaration.body)
        if declaration.kind != "namespace" and len(declaration.names) == 1:
            edits += _inline_alias(outline, declaration, occurrences)
        if tokens[declaration.start : declaration.start + 2] == ["template", "<"]:
            edits += _delete_template_parameters(outline, declaration, occurrences)
        yield from (EditGroup(declaration.start, [edit]) for edit in edits)
        qualifiers = [
            delete_ranges(tokens, range(index, index + 1)) for index in head if tokens[index] in QUALIFIERS
        ]
        yield EditGroup(declaration.start, qualifiers)
    for index in occurrences.get("::", ()):
        if is_identifier(tokens[index - 1]) and tokens[index - 1] != "std" and tokens[index - 2] != "::":
            yield EditGroup(index, [delete_ranges(tokens, range(index - 1, index + 1))])


def propose_line_deletions(lines: TokenSequence) -> Iterator[EditGroup]:
    """Yield deletions of single lines, conditional blocks and runs of adjacent lines."""
    yield EditGroup(
        0, [delete_ranges(lines, range(index, index + 1)) for index in reversed(range(len(lines)))]
    )
    yield from propose_conditional_deletions(lines)
    for length in (2, 3):
        yield from (
            EditGroup(index, [delete_ranges(lines, range(index, index + length))])
            for index in range(len(lines) - length + 1)
        )


def delete_body(outline: Outline, function: Declaration) -> Edit:
    tokens, body = outline.tokens, function.colon or function.body or function.end
    inline_specifiers = [
        range(index, index + 1) for index in range(function.start, body) if "inline" in tokens[index]
    ]
    return replace_range(tokens, range(body, function.end), ";") + delete_ranges(tokens, *inline_specifiers)


def convert_to_prototype(outline: Outline, function: Declaration) -> Edit:
    """Rewrite `f(a, b) char *b; {` as `f(int a, char *b) {`."""
    tokens, declarations = outline.tokens, function.parameter_declarations
    name_indices = range((function.parameters or 0) + 1, declarations.start - 1, 2)
    parameters: dict[str, Sequence[str]] = {tokens[index]: ["int", tokens[index]] for index in name_indices}
    semicolons = [index for index in declarations if tokens[index] == ";"]
    for previous_end, end in pairwise([declarations.start - 1, *semicolons]):
        start = previous_end + 1
        declarator_start = next(
            (index for index in range(start, end) if tokens[index] in ("*", "(", *parameters)), end
        )
        for item in outline.split_items(declarator_start, end):
            declarator = tokens[item.start : item.stop]
            if name := next((token for token in declarator if token in parameters), None):
                parameters[name] = [*tokens[start:declarator_start], *declarator]
    return delete_ranges(tokens, declarations) + tuple(
        splice
        for index in name_indices
        for splice in replace_range(tokens, range(index, index + 1), parameters[tokens[index]])
    )


def _move_into_class(outline: Outline, function: Declaration) -> Iterator[Edit]:
    """Merge an out-of-line definition into its class: neither declaration can be edited alone."""
    if function.owner is None or function.parameters is None or function.body is None:
        return
    tokens = outline.tokens
    for member in outline.declarations:
        is_in_owner = member.parent is not None and function.owner in member.parent.names
        if is_in_owner and member.names == function.names and member.parameters and member.body is None:
            definition = tokens[function.parameters : function.end]
            yield delete_ranges(tokens, range(function.start, function.end)) + replace_range(
                tokens, range(member.parameters, member.end), definition
            )


def delete_attributes(outline: Outline, span: range) -> Iterator[Edit]:
    tokens = outline.tokens
    for index, token in enumerate(tokens[span.start : span.stop], span.start):
        # An `asm` at the start of a statement is not an attribute.
        if (
            token in ATTRIBUTES
            and tokens[index + 1] == "("
            and ("asm" not in token or tokens[index - 1] == ")")
        ):
            yield delete_ranges(tokens, range(index, outline.bracket_pairs[index + 1] + 1))
        elif token == "[" == tokens[index + 1]:
            yield delete_ranges(tokens, range(index, outline.bracket_pairs[index] + 1))


def delete_extern_specifiers(outline: Outline) -> Iterator[Edit]:
    """`extern` is the default for a function."""
    tokens = outline.tokens
    for item in outline.top_level:
        if item.kind == "function" and tokens[item.start] == "extern" and tokens[item.start + 1][0] != '"':
            yield delete_ranges(tokens, range(item.start, item.start + 1))


def _expand_macros(tokens: TokenSequence, occurrences: dict[str, list[int]]) -> Iterator[Edit]:
    """Delete each object-like macro, and replace its uses with nothing or with its body."""
    for index, token in enumerate(tokens):
        if token.is_line and (match := _OBJECT_MACRO.match(token)) and (uses := occurrences.get(match[1])):
            for body in ([], tokenize(match[2])):
                splices = (replace_range(tokens, range(use, use + 1), body)[0] for use in uses)
                yield (*delete_ranges(tokens, range(index, index + 1)), *splices)


def _unwrap_namespace(outline: Outline, declaration: Declaration, occurrences: dict[str, list[int]]) -> Edit:
    tokens, body = outline.tokens, declaration.body or declaration.start
    name = tokens[body - 1]
    delimiters = (range(declaration.start, body + 1), range(declaration.end - 1, declaration.end))
    uses = [range(index, index + 2) for index in occurrences[name] if tokens[index + 1 : index + 2] == ["::"]]
    return delete_ranges(tokens, *delimiters, *uses)


def _merge_namespaces(outline: Outline, declaration: Declaration) -> Iterator[Edit]:
    tokens, body = outline.tokens, declaration.body or declaration.start
    name = tokens[body - 1]
    siblings = declaration.parent.children if declaration.parent else outline.top_level
    for earlier in siblings:
        is_adjacent = earlier.end == declaration.start and earlier.kind == "namespace"
        if is_adjacent and earlier.body and tokens[earlier.body - 1] == name:
            yield delete_ranges(tokens, range(declaration.start - 1, body + 1))


def _simplify_class(outline: Outline, declaration: Declaration, body: int) -> Iterator[Edit]:
    tokens, closing = outline.tokens, outline.bracket_pairs[body]
    if not declaration.children:
        yield delete_ranges(tokens, range(declaration.colon or body, closing + 1))
    if declaration.name_index is not None and tokens[declaration.name_index - 1] == "class":
        labels = [range(child.start, child.end) for child in declaration.children if child.kind == "label"]
        yield replace_range(
            tokens, range(declaration.name_index - 1, declaration.name_index), ["struct"]
        ) + delete_ranges(tokens, *labels)
    if declaration.colon is not None:
        yield from (delete_ranges(tokens, base) for base in outline.split_items(declaration.colon + 1, body))
        yield from (
            delete_ranges(tokens, range(index, index + 1))
            for index in range(declaration.colon, body)
            if tokens[index] == "public"
        )


def _skip_template_header(outline: Outline, declaration: Declaration) -> int:
    index = declaration.start
    while outline.tokens[index : index + 2] == ["template", "<"]:
        index = outline.find_closing_angle(index + 1) + 1
    return index


def make_return_type_void(outline: Outline, function: Declaration) -> Iterator[Edit]:
    tokens, start = outline.tokens, _skip_template_header(outline, function)
    while start < function.anchor_index and tokens[start] in QUALIFIERS - {"const", "typename"}:
        start += 1
    return_type = range(start, function.anchor_index)
    if (
        return_type
        and tokens[return_type.start : return_type.stop] != ["void"]
        and function.owner is None
        and function.names != ["main"]
    ):
        returns = [
            range(index, index + 1) for index in range(start, function.end) if tokens[index] == "return"
        ]
        yield replace_range(tokens, return_type, ["void"]) + delete_ranges(tokens, *returns)


def _delete_parameters(
    outline: Outline, declaration: Declaration, occurrences: dict[str, list[int]]
) -> Iterator[Edit]:
    """Delete each parameter together with its argument in every call."""
    if declaration.parameters is None or not declaration.names:
        return
    tokens = outline.tokens
    parameters = outline.split_items(
        declaration.parameters + 1, outline.bracket_pairs[declaration.parameters]
    )
    lists = [parameters]
    for index in occurrences.get(declaration.names[0], ()):
        index = outline.find_closing_angle(index + 1) if tokens[index + 1 : index + 2] == ["<"] else index
        if (
            tokens[index + 1 : index + 2] == ["("]
            and index + 1 != declaration.parameters
            and declaration.names[0] != "operator"
        ):
            lists.append(outline.split_items(index + 2, outline.bracket_pairs[index + 1]))
    for position, parameter in enumerate(parameters):
        if tokens[parameter.start : parameter.stop] != ["void"]:
            yield delete_ranges(tokens, *(items[position] for items in lists if position < len(items)))


def _delete_template_parameters(
    outline: Outline, declaration: Declaration, occurrences: dict[str, list[int]]
) -> Iterator[Edit]:
    tokens, closing = outline.tokens, outline.find_closing_angle(declaration.start + 1)
    parameters = outline.split_items(declaration.start + 2, closing)
    uses = [
        range(index + 1, outline.find_closing_angle(index + 1) + 1)
        for index in (occurrences.get(declaration.names[0], ()) if declaration.names else ())
        if tokens[index + 1 : index + 2] == ["<"]
    ]
    yield delete_ranges(tokens, range(declaration.start, closing + 1), *uses)
    lists = [parameters, *(outline.split_items(use.start + 1, use.stop - 1) for use in uses)]
    for position, parameter in enumerate(parameters):
        if len(parameters) > 1:
            yield delete_ranges(tokens, *(items[position] for items in lists if position < len(items)))
        default = next((index for index in parameter if tokens[index] == "="), parameter.stop)
        yield delete_ranges(tokens, range(default, parameter.stop))
        name = tokens[default - 1]
        is_unused = sum(declaration.start <= index < declaration.end for index in occurrences[name]) == 1
        if default - 1 > parameter.start and is_identifier(name) and is_unused:
            yield delete_ranges(tokens, range(default - 1, default))


def _inline_alias(
    outline: Outline, declaration: Declaration, occurrences: dict[str, list[int]]
) -> Iterator[Edit]:
    tokens, name = outline.tokens, declaration.anchor_index
    alias_tokens = tokens[declaration.start : declaration.end]
    if "typedef" in alias_tokens[:2] and name == declaration.end - 2 and "{" not in alias_tokens:
        aliased_type = alias_tokens[alias_tokens.index("typedef") + 1 : -2]
    elif alias_tokens[0] == "using" and alias_tokens[2:3] == ["="]:
        aliased_type = alias_tokens[3:-1]
    else:
        return
    uses = [index for index in occurrences[tokens[name]] if index >= declaration.end]
    if len(uses) * (len(aliased_type) - 1) < len(alias_tokens):
        spans = [range(_find_qualifier_start(outline, index), index + 1) for index in uses]
        yield delete_ranges(tokens, range(declaration.start, declaration.end)) + tuple(
            splice for span in spans for splice in replace_range(tokens, span, aliased_type)
        )


def _find_qualifier_start(outline: Outline, index: int) -> int:
    tokens = outline.tokens
    while index > 1 and tokens[index - 1] == "::" and is_identifier(tokens[index - 2]):
        index -= 2
    return index - (tokens[index - 1] == "typename")


def propose_conditional_deletions(tokens: TokenSequence) -> Iterator[EditGroup]:
    """Delete `#if` blocks, outermost first, then replace each remaining block with one of its branches."""
    blocks_by_depth: dict[int, list[list[int]]] = {}
    for block, enclosing in iterate_conditionals(tokens):
        blocks_by_depth.setdefault(len(enclosing), []).append(block)
    for _, blocks in sorted(blocks_by_depth.items()):
        yield EditGroup(-1, [delete_ranges(tokens, range(block[0], block[-1] + 1)) for block in blocks])
        for block in blocks:
            yield EditGroup(
                -1, [delete_ranges(tokens, range(start, end)) for start, end in pairwise(block[1:])]
            )
            for start, end in pairwise(block):
                yield EditGroup(
                    -1, [delete_ranges(tokens, range(block[0], start + 1), range(end, block[-1] + 1))]
                )
