"""Name-based reachability: the declarations that a set of root tokens depends on. The rest can be deleted at once."""

import re
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator
from enum import IntEnum

from harness.analysis.reduce.passes.outline import Declaration, Outline
from harness.analysis.reduce.tokens import Token, copy_tokens

# Names that the language looks up implicitly for each of these tokens.
_IMPLICIT_LOOKUPS = {
    "for": (".begin", ".end", "!=", "==", "++", "*"),
    "typeid": ("type_info",),
    "<=>": ("strong_ordering", "partial_ordering", "weak_ordering"),
    "<<<": ("__cudaPushCallConfiguration", "dim3"),
    "!=": ("==",),
}
_IDENTIFIER = re.compile(r"\w+")
_NO_OP_PRAGMA = re.compile(r"#pragma (GCC|clang) (visibility|diagnostic|system_header)")
# A longer constexpr function is unlikely to be evaluated in a type.
_MAX_EVALUATED_BODY_TOKENS = 40


class RetentionLevel(IntEnum):
    """How conservative the analysis is. Each level retains everything that the lower levels do."""

    # Only what is looked up by name: no constructors, operators or virtual functions of the project's classes.
    NAMES = -1
    # In functions that contain a root: only the root statements and the variables that they use.
    STATEMENTS = 0
    # Those functions entirely. Other function bodies, and library constructors and operators, are dropped.
    SIGNATURES = 1
    BODIES = 2
    # Every member of a class, and every overload of a name.
    CLASSES = 3


class Reachability:
    """Lookup keys are `name`, `.name` (a member of any class) and `Class.name` (from inside a class)."""

    def __init__(self, outline: Outline, root_indices: Iterable[int], level: RetentionLevel) -> None:
        """Declarations that contain a token in `root_indices` are always live."""
        self.outline = outline
        self.tokens = outline.tokens
        self.level = level
        # In breadth-first order from the roots.
        self.live: dict[Declaration, None] = {}
        self._used: set[str] = set()
        self._root_indices = sorted(root_indices)
        self._deferred: dict[str, list[Declaration]] = {}
        self._queue: deque[Declaration] = deque()
        self._first_namespaces: dict[tuple[str, str], Declaration] = {}
        self._register(outline.top_level)
        self._propagate()

    def mark_unreachable(self) -> list[Declaration]:
        """Mark every declaration live. Return those that had to become roots for that, last in the file first."""
        unreachable = []
        for declaration in sorted(self.outline.declarations, key=lambda declaration: -declaration.end):
            if declaration not in self.live and declaration.kind != "namespace":
                unreachable.append(declaration)
                self._queue.append(declaration)
                self._propagate()
        return unreachable

    def list_live_tokens(self) -> list[Token]:
        return self._collect_tokens(self.outline.top_level)

    def contains_root(self, start: int, end: int) -> bool:
        index = bisect_left(self._root_indices, start)
        return index < len(self._root_indices) and self._root_indices[index] < end

    def _register(self, declarations: list[Declaration]) -> None:
        for declaration in declarations:
            if declaration.kind == "namespace":
                self._register(declaration.children)
            elif self.contains_root(declaration.start, declaration.end):
                self._queue.append(declaration)
            elif self._is_skipped(declaration):
                continue
            elif self._is_used_implicitly(declaration):
                self._queue.append(declaration)
            else:
                for name in declaration.names:
                    self._defer_until_lookup(declaration, self._list_lookup_keys(declaration, name))

    def _is_skipped(self, declaration: Declaration) -> bool:
        head = self.tokens[declaration.start : declaration.start + 2]
        if head[0].is_system and _NO_OP_PRAGMA.match(head[0]):
            return True
        if self.level == RetentionLevel.CLASSES:
            return False
        is_instantiation = head == ["extern", "template"] or (head[0] == "template" and head[1:] != ["<"])
        if head[0] in ("static_assert", "_Static_assert", ";") or (head[0].is_system and is_instantiation):
            return True
        if self.level > RetentionLevel.SIGNATURES or declaration.kind != "function" or not declaration.names:
            return False
        if declaration.owner is not None and not declaration.is_member:
            return self._drops_body(declaration)
        name = declaration.names[0]
        is_constructor = name in self.outline.classes or (
            declaration.parent is not None and name in declaration.parent.names
        )
        return is_constructor and (head[0].is_system or self.level == RetentionLevel.NAMES)

    def _is_used_implicitly(self, declaration: Declaration) -> bool:
        if not declaration.is_member or declaration.parent is None or not declaration.names:
            return not declaration.names
        if self.level == RetentionLevel.NAMES:
            return False
        first = self.tokens[declaration.start]
        if (
            self.level == RetentionLevel.CLASSES
            or first == "virtual"
            or declaration.names[0] in declaration.parent.names[:1]
        ):
            return True
        return declaration.names[0] == "operator" and (
            self.level > RetentionLevel.SIGNATURES or not first.is_system
        )

    def _list_lookup_keys(self, declaration: Declaration, name: str) -> list[str]:
        if name == "operator":
            return [self.tokens[min(declaration.anchor_index + 1, declaration.end - 1)]]
        if declaration.is_member and declaration.parent is not None:
            is_visible = "friend" in self.tokens[declaration.start : declaration.anchor_index]
            return (
                [name]
                if is_visible
                else [f".{name}", *(f"{class_name}.{name}" for class_name in declaration.parent.names[:1])]
            )
        return [name, *([f".{name}", f"{declaration.owner}.{name}"] if declaration.owner else [])]

    def _defer_until_lookup(self, declaration: Declaration, lookups: list[str]) -> None:
        """Queue `declaration` once one of `lookups` is used and so are the classes that it depends on."""
        if self._used.isdisjoint(lookups):
            for key in lookups:
                self._deferred.setdefault(key, []).append(declaration)
        else:
            self._defer_until_classes_used(declaration)

    def _defer_until_classes_used(self, declaration: Declaration) -> None:
        tokens, mentioned = self.tokens, [declaration.owner]
        filters_overloads = (
            self.level < RetentionLevel.CLASSES
            and tokens[declaration.start].is_system
            and not declaration.is_member
        )
        if filters_overloads:
            # Retain only overloads for classes in use. C, which writes `struct`, has no overloads.
            mentioned += [tokens[index] for index in declaration.signature if tokens[index - 1] != "struct"]
        needed = [name for name in mentioned if name in self.outline.classes]
        needed += self.outline.list_namespaces(declaration) if filters_overloads else ()
        if missing := next((name for name in needed if name not in self._used), None):
            self._deferred.setdefault(missing, []).append(declaration)
        else:
            self._queue.append(declaration)

    def _propagate(self) -> None:
        while self._queue:
            declaration = self._queue.popleft()
            if declaration in self.live:
                continue
            self.live[declaration] = None
            new_keys = [
                key for key in dict.fromkeys(self._list_references(declaration)) if key not in self._used
            ]
            self._used.update(new_keys)
            self._register(declaration.children)
            for key in new_keys:
                for dependent in self._deferred.pop(key, ()):
                    self._defer_until_classes_used(dependent)

    def _list_references(self, declaration: Declaration) -> Iterator[str]:
        """Yield the lookup keys that `declaration` uses."""
        tokens = self.tokens
        if declaration.kind == "directive":
            yield from (
                key
                for token in _IDENTIFIER.findall(tokens[declaration.start])
                for key in (token, f".{token}")
            )
            return
        scopes = self.outline.list_scopes(declaration)
        yield from self.outline.list_namespaces(declaration)
        for index in (index for span in self._list_retained_spans(declaration) for index in span):
            token, previous = tokens[index], tokens[index - 1 - (tokens[index - 1] == "template")]
            yield from _IMPLICIT_LOOKUPS.get(token, ())
            if not token.isidentifier():
                # Outside a body, punctuation is usually part of a type and not an operator.
                if declaration.kind == "function" and index > (declaration.body or declaration.end):
                    yield token
            elif previous in (".", "->", "::"):
                yield f".{token}"
                # `->` may also introduce a trailing return type.
                if previous == "::" or (previous == "->" and index < (declaration.body or declaration.end)):
                    yield token
            elif index != declaration.name_index or not declaration.is_member:
                yield token
                yield from (f"{scope}.{token}" for scope in scopes)

    def _list_retained_spans(self, declaration: Declaration) -> list[range]:
        """Return the retained token ranges of `declaration`, excluding nested declarations."""
        if declaration.body is None:
            return [range(declaration.start, declaration.end)]
        head = range(declaration.start, declaration.body + 1)
        tail = range(max(declaration.body + 1, self.outline.bracket_pairs[declaration.body]), declaration.end)
        if declaration.kind != "function":
            return [head, tail]
        if self._drops_body(declaration):
            return [range(declaration.start, declaration.colon or declaration.body)]
        if self.level == RetentionLevel.STATEMENTS and self.contains_root(
            declaration.body + 1, declaration.end
        ):
            return [head, *self._slice_body(declaration.body), tail]
        return [range(declaration.start, declaration.end)]

    def _slice_body(self, brace: int) -> list[range]:
        spans: list[range] = []
        used_names: set[str] = set()
        for statement in reversed(self.outline.split_statements(brace)):
            is_needed = not used_names.isdisjoint(self.outline.list_declared_names(statement))
            if is_needed or self.contains_root(statement.start, statement.stop):
                spans.append(statement)
                used_names.update(self.tokens[statement.start : statement.stop])
        return spans[::-1]

    def _drops_body(self, declaration: Declaration) -> bool:
        if (
            self.level > RetentionLevel.SIGNATURES
            or declaration.kind != "function"
            or declaration.body is None
        ):
            return False
        if declaration.parameter_declarations:
            return False
        head = self.tokens[declaration.start : declaration.body]
        is_deduced = "auto" in head and "->" not in head
        is_evaluated = ("constexpr" in head or "consteval" in head) and (
            declaration.end - declaration.body < _MAX_EVALUATED_BODY_TOKENS
        )
        return not (is_deduced or is_evaluated or self.contains_root(declaration.start, declaration.end))

    def _collect_tokens(self, declarations: list[Declaration]) -> list[Token]:
        live_tokens: list[Token] = []
        for declaration in declarations:
            if declaration.kind != "namespace" and declaration not in self.live:
                continue
            is_retained = declaration.kind != "namespace" or self._keeps_empty_namespace(declaration)
            head, *rest = (
                self.tokens[span.start : span.stop] for span in self._list_retained_spans(declaration)
            )
            inner = self._collect_tokens(declaration.children)
            if head[0].is_line and head[0].endswith("pop_options") and _drop_empty_push_options(live_tokens):
                continue
            if inner or is_retained:
                live_tokens += [*head, *inner, *(token for part in rest for token in part)]
                live_tokens += copy_tokens(";", template=head[-1]) if self._drops_body(declaration) else ()
        return live_tokens

    def _keeps_empty_namespace(self, namespace: Declaration) -> bool:
        """Return True for the first definition of a namespace that is referenced or inline."""
        is_inline = self.tokens[namespace.start] == "inline"
        name = self.tokens[namespace.start + 1 + is_inline]
        if not name.isidentifier() or not (is_inline or name in self._used):
            return False
        outer = self.tokens[namespace.parent.start + 1] if namespace.parent else ""
        return self._first_namespaces.setdefault((outer, name), namespace) is namespace


def _drop_empty_push_options(live_tokens: list[Token]) -> bool:
    """Remove a trailing `#pragma GCC push_options` that only target pragmas follow, as in intrinsics headers."""
    for index in reversed(range(len(live_tokens))):
        if not live_tokens[index].startswith("#pragma GCC target"):
            if is_empty := live_tokens[index].endswith("push_options"):
                del live_tokens[index:]
            return is_empty
    return False
