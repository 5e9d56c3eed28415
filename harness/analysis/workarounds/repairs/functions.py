"""Function declarations and definitions in unpreprocessed C, and function types as compilers print them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from harness.analysis.workarounds.repairs.context import ProjectSources
from harness.analysis.workarounds.repairs.source_text import (
    IDENTIFIER,
    SourceText,
    TextEdit,
    collapse_whitespace,
)

TYPE_KEYWORDS = frozenset(
    "void char short int long float double signed unsigned const volatile struct union enum register restrict "
    "_Bool bool".split()
)
STATEMENT_KEYWORDS = frozenset("return else do case goto if while for switch sizeof new delete throw".split())
_STORAGE_CLASS = r"\b(?:static|extern|inline|__inline|__inline__)\b"
_OLD_STYLE_DECLARATIONS = re.compile(r"(?:\s*[A-Za-z_][^{};=]*;)*\s*\{")
_MAX_OLD_STYLE_LENGTH = 4000


class FunctionSite(NamedTuple):
    """A declaration or a definition of a function."""

    source: SourceText
    name: str
    # The first token of the declaration, the name, and the parentheses around the parameters.
    start: int
    name_start: int
    opening: int
    closing: int
    # The opening brace of a definition.
    body_start: int | None

    @property
    def prefix(self) -> str:
        """The specifiers before the name, without any earlier declarators of the same declaration."""
        first, *_, last = [*self.source.code[self.start : self.name_start].split(",")] * 2
        if first == last:
            return collapse_whitespace(first)
        return collapse_whitespace(re.sub(rf"[\s*(]*{IDENTIFIER}\s*(?:[()\[].*)?$", " ", first) + last)

    @property
    def is_static(self) -> bool:
        return re.search(r"\bstatic\b", self.prefix, re.IGNORECASE) is not None

    @property
    def parameter_spans(self) -> list[tuple[int, int]]:
        spans = self.source.split_list(self.opening + 1, self.closing)
        return [(start, end) for start, end in spans if self.source.code[start:end] != "void"]

    @property
    def is_old_style(self) -> bool:
        """A K&R definition, whose parentheses contain only names."""
        names = [self.source.code[start:end] for start, end in self.parameter_spans]
        return self.body_start is not None and bool(names) and all(map(_is_plain_name, names))

    @property
    def body(self) -> str:
        if self.body_start is None:
            return ""
        return self.source.code[self.body_start : self.source.find_block_end(self.body_start)]

    @property
    def returns_value(self) -> bool:
        return re.search(r"\breturn\b\s*[^;\s]", self.body) is not None


class FunctionType(NamedTuple):
    return_type: str
    parameters: tuple[str, ...]


def find_function_sites(source: SourceText, name: str) -> list[FunctionSite]:
    sites = []
    # A macro such as __P((...)) may wrap the parameter list.
    for match in re.finditer(
        rf"\b{re.escape(name)}\b\s*(?:{IDENTIFIER}\s*\(\s*(?=\())?\(", source.statements
    ):
        opening = match.end() - 1
        closing = source.find_closing_bracket(opening)
        if closing is None:
            continue
        site = FunctionSite(
            source, name, source.get_statement_start(match.start()), match.start(), opening, closing, None
        )
        is_file_scope = source.get_brace_depth(match.start()) == 0
        if is_declaration_prefix(source.code[site.start : match.start()], is_file_scope):
            sites.append(site._replace(body_start=_find_body_start(site)) if is_file_scope else site)
    return sites


def is_declaration_prefix(prefix: str, may_be_empty: bool = False) -> bool:
    """Return whether a name that follows `prefix` in a statement is declared, as opposed to used."""
    if not prefix.strip():
        return may_be_empty
    first = re.match(rf"({IDENTIFIER})(?:\s*\*|\s+\w|\s*$|\s*\(\s*\*)", prefix)
    return (
        re.fullmatch(r"(?:[\w\s*,()\[\]]|\.\.\.)+", prefix) is not None
        and prefix.count("(") == prefix.count(")")
        and (may_be_empty or (first is not None and first[1] not in STATEMENT_KEYWORDS))
    )


def find_definition(sources: Sequence[SourceText], name: str, unit_path: str) -> FunctionSite | None:
    """Return the first definition that the unit at `unit_path` can refer to."""
    sites = (site for source in sources for site in find_function_sites(source, name))
    definitions = [site for site in sites if site.body_start is not None]
    definitions.sort(key=lambda site: (site.source.path != unit_path, site.is_static))
    return definitions[0] if definitions else None


def list_parameters(site: FunctionSite, promotes: bool = True) -> list[str]:
    """Return the parameter declarations. With `promotes`, those of a K&R definition have promoted types."""
    code = site.source.code
    parameters = [collapse_whitespace(code[start:end]) for start, end in site.parameter_spans]
    if not site.is_old_style:
        return parameters
    declarations: dict[str, str] = {}
    for statement in re.finditer(r"[^;]+", site.source.statements[site.closing + 1 : site.body_start]):
        fragment = SourceText("", re.sub(r"\bregister\b", "", statement[0]))
        base_type = None
        for start, end in fragment.split_list(0, len(fragment.text)):
            declarator = collapse_whitespace(fragment.text[start:end])
            names = [name for name in re.findall(IDENTIFIER, declarator) if name in parameters]
            if not names:
                continue
            if base_type is None:
                match = re.search(rf"[\s*(]*\b{names[-1]}\b(?!.*\b{names[-1]}\b)", declarator)
                split = match.start() if match else 0
                base_type, declarator = declarator[:split] or "int", declarator[split:].strip()
            is_promoted = promotes and declarator == names[-1]
            declarations[names[-1]] = f"{_promote_type(base_type) if is_promoted else base_type} {declarator}"
    return [declarations.get(name, f"int {name}") for name in parameters]


def get_return_type(site: FunctionSite, project: ProjectSources) -> str:
    """Macros for a storage class, such as `#define public`, are omitted."""
    tokens = re.sub(_STORAGE_CLASS, "", site.prefix).split()
    if tokens and _is_plain_name(tokens[0]):
        pattern = rf"(?m)^\s*#\s*define\s+{tokens[0]}[ \t]*(?:{_STORAGE_CLASS})?[ \t\r]*$"
        if any(re.search(pattern, source.code) for source in project.find_sources(tokens[0])):
            tokens.pop(0)
    return " ".join(tokens) or "int"


def format_declaration(type_name: str, name: str) -> str:
    if "(*)" in type_name:
        return type_name.replace("(*)", f"(*{name})", 1)
    return type_name + ("" if type_name.endswith("*") else " ") + name


def format_parameters(parameters: Sequence[str]) -> str:
    return ", ".join(parameters) or "void"


def format_prototype(definition: FunctionSite, parameters: Sequence[str], project: ProjectSources) -> str:
    """Return the line that declares `definition` with `parameters`, without a storage class."""
    declaration = format_declaration(get_return_type(definition, project), definition.name)
    return f"{declaration}({format_parameters(parameters)});\n"


def replace_parameters(site: FunctionSite, parameters: Sequence[str]) -> TextEdit:
    """A K&R definition loses its parameter declarations."""
    source = site.source
    last_declaration = (
        source.statements.rfind(";", site.closing, site.body_start) if site.is_old_style else -1
    )
    end = max(site.closing, last_declaration) + 1
    return source.replace_span(site.opening, end, f"({format_parameters(parameters)})")


def replace_return_type(site: FunctionSite, return_type: str) -> list[TextEdit]:
    """Return no edit unless the present type is a single word or implicit, and belongs to this name alone."""
    prefix = site.source.code[site.start : site.name_start]
    if not re.fullmatch(r"[\w\s]*", prefix):
        return []
    specifiers = [
        match for match in re.finditer(IDENTIFIER, prefix) if not re.match(_STORAGE_CLASS, match[0])
    ]
    if not specifiers:
        return [site.source.insert_text(site.name_start, format_declaration(return_type, ""))]
    return [
        site.source.replace_span(
            site.start + specifiers[-1].start(), site.start + specifiers[-1].end(), return_type
        )
    ]


def parse_function_type(type_name: str) -> FunctionType | None:
    """Parse a type such as `char * (*)(int, void *)`. clang prints a function's own type without `(*)`."""
    match = re.fullmatch(r"([^()]+?)\s*(?:\(\*[\w\s*\[\]]*\)\s*)?\((.*)\)", type_name)
    if match is None:
        return None
    fragment = SourceText("", match[2])
    parameters = [
        collapse_whitespace(match[2][start:end]) for start, end in fragment.split_list(0, len(match[2]))
    ]
    return FunctionType(match[1], tuple(parameter for parameter in parameters if parameter != "void"))


def _find_body_start(site: FunctionSite) -> int | None:
    source = site.source
    following = source.statements[site.closing + 1 : site.closing + _MAX_OLD_STYLE_LENGTH]
    if following.lstrip()[:1] in ("", ";", ",", ")", "="):
        return None
    names = [source.code[start:end] for start, end in site.parameter_spans]
    # One body may follow a prototype and a K&R header in the two branches of an #if.
    has_alternative = re.match(r"\s*#\s*el", source.code[site.closing + 1 : site.closing + 200]) is not None
    is_old_style = bool(names) and all(map(_is_plain_name, names))
    if following.lstrip()[0] != "{" and not (is_old_style or has_alternative):
        return None
    brace = following.find("{")
    if brace < 0 or not (has_alternative or _OLD_STYLE_DECLARATIONS.match(following)):
        return None
    return site.closing + 1 + brace


def _is_plain_name(text: str) -> bool:
    return re.fullmatch(IDENTIFIER, text) is not None and text not in TYPE_KEYWORDS


def _promote_type(type_name: str) -> str:
    return "int" if re.search(r"\b(char|short)\b", type_name) else type_name.replace("float", "double")
