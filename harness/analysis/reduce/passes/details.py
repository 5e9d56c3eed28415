"""Edits that most diagnostics survive, so that one candidate can try all of them."""

from collections.abc import Iterator, Sequence

from harness.analysis.reduce.edits import Edit, delete_ranges, replace_range
from harness.analysis.reduce.passes.c_syntax import CSyntaxTree
from harness.analysis.reduce.passes.conditionals import CONDITIONAL
from harness.analysis.reduce.passes.outline import Outline
from harness.analysis.reduce.passes.structure import delete_attributes, delete_body, delete_extern_specifiers
from harness.analysis.reduce.tokens import TokenSequence


def delete_details(tokens: TokenSequence, carets: Sequence[int], is_c: bool) -> Iterator[Edit]:
    """Delete the attributes, directives, bodies, declarators and C arguments that have none of `carets`."""
    outline, tree = Outline(tokens), CSyntaxTree(tokens, is_c)

    def has_caret(span: range) -> bool:
        return any(index in span for index in carets)

    # Of two overlapping edits the later one takes effect, so inner code comes first.
    for node in reversed(list(tree.walk_nodes())):
        if node.type == "declaration":
            declarators = list(map(tree.get_span, node.children_by_field_name("declarator")))
            if any(map(has_caret, declarators)):
                yield delete_ranges(tokens, *(span for span in declarators if not has_caret(span)))
        # In C++, the arguments select the overload.
        elif is_c and node.type == "call_expression" and (arguments := node.child_by_field_name("arguments")):
            spans = map(tree.get_span, arguments.named_children)
            yield from (replace_range(tokens, span, "0") for span in spans if span and not has_caret(span))
    caret_ids = {id(tokens[index]) for index in carets}
    attributes = delete_attributes(outline, range(len(tokens) - 1))
    yield from (edit for edit in attributes if caret_ids.isdisjoint(map(id, edit[0].old)))
    yield from delete_extern_specifiers(outline)
    for item in outline.declarations:
        span = range(item.start, item.end)
        if item.kind == "directive":
            if not (item.names or has_caret(span) or CONDITIONAL.match(tokens[item.start])):
                yield delete_ranges(tokens, span)
        elif item.kind == "function" and item.body and not has_caret(range(item.body, item.end)):
            yield delete_body(outline, item)


def delete_redundant_scopes(outline: Outline) -> Iterator[Edit]:
    """Delete access labels with no member, and namespaces with no declaration, with their using-directives."""
    tokens = outline.tokens
    directives = [
        item for item in outline.declarations if tokens[item.start : item.start + 2] == ["using", "namespace"]
    ]
    namespaces = [item for item in outline.declarations if item.kind == "namespace" and item.body]
    empty = [item for item in namespaces if all(child in directives for child in item.children)]
    names = {item: tokens[(item.body or 0) - 1] for item in namespaces}
    # The toolchain's headers may declare names in `std`.
    occupied = {"std", *(name for item, name in names.items() if item not in empty)}
    empty_names = set(names.values()) - occupied
    unused = [item for item in directives if tokens[item.end - 2] in empty_names]
    imported_names = {tokens[item.end - 2] for item in directives if item not in unused}
    removable = [
        item for item in empty if names[item] not in imported_names and set(unused).issuperset(item.children)
    ]
    labels = [
        item
        for item in outline.declarations
        if item.kind == "label"
        and (tokens[item.end : item.end + 1] == ["}"] or tokens[item.end + 1 : item.end + 2] == [":"])
    ]
    for item in (*unused, *removable, *labels):
        yield delete_ranges(tokens, range(item.start, item.end))
