"""Parses compiler arguments by the option tables."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, Self

import msgspec

from harness.compilers.languages import Language, is_source_path
from harness.compilers.option_tables import (
    FORWARDING_OPTIONS,
    OptionCategory,
    OptionForm,
    OptionSyntax,
    get_option_table,
)
from harness.compilers.shell_words import split_response_file

MAX_RESPONSE_FILE_DEPTH = 16
MAX_ARGUMENT_COUNT = 100_000

_BOOKKEEPING = frozenset({"dependency", "module-map", "auxiliary-output", "diagnostic-format"})
_PREPROCESSING = frozenset({"macro", "include-directory", "forced-include", "preprocessor"})
_LINK_ONLY = frozenset({"library", "library-directory", "linker"})
_COMPILE_ONLY = _PREPROCESSING | {"phase", "language", "standard", "module-directory", "precompiled-header"}
_VALUE_FORMS = ("separate", "joined", "equals", "optional")

type _TableName = OptionSyntax | Literal["cpp"]


class CompilerArgument(msgspec.Struct, frozen=True, cache_hash=True):
    """One option with its value, or one operand. Its `argv` is kept or removed as a whole."""

    argv: tuple[str, ...]
    category: OptionCategory
    # The option's name in the table ("-I", "-std=", "-W"); empty for an operand.
    name: str = ""
    # None for a flag, and for an option whose separate value is missing.
    value: str | None = None
    # The input file or directory that the argument names. It is always a suffix of `argv[-1]`.
    path: str | None = None

    @property
    def is_source(self) -> bool:
        """An operand with the suffix of a translation unit."""
        return self.category == "input" and is_source_path(self.argv[0])

    @property
    def is_bookkeeping(self) -> bool:
        """Only writes files beside the output or formats diagnostics, so it is never part of a failure."""
        return self.category in _BOOKKEEPING

    @property
    def is_for_preprocessor(self) -> bool:
        return self.category in _PREPROCESSING

    @property
    def is_link_only(self) -> bool:
        return self.category in _LINK_ONLY

    @property
    def is_compile_only(self) -> bool:
        return self.category in _COMPILE_ONLY

    @property
    def affects_link(self) -> bool:
        """A link of objects that were compiled with this argument needs it too."""
        return self.category in _LINK_ONLY or self.category in ("machine", "runtime")

    def replace_path(self, path: str) -> Self:
        """Return the same option, in the same spelling, with `path` in place of `self.path`."""
        assert self.path is not None and self.value is not None
        path = f"./{path}" if path.startswith(("-", "@", "=")) else path
        if self.name == "-iprefix" and self.path.endswith("/"):
            # The compiler appends the value of -iwithprefix without a separator.
            path = path.rstrip("/") + "/"
        return msgspec.structs.replace(
            self,
            argv=(*self.argv[:-1], self.argv[-1].removesuffix(self.path) + path),
            value=self.value.removesuffix(self.path) + path,
            path=path,
        )


def get_option_syntax(language: Language | None) -> OptionSyntax:
    """Return the syntax of the driver for `language`; "any" for None."""
    syntaxes: dict[Language | None, OptionSyntax] = {
        None: "any", "cuda": "nvcc", "rust": "rustc", "cargo": "cargo",
    }  # fmt: skip
    return syntaxes.get(language, "gnu")


def parse_arguments(argv: Iterable[str], syntax: OptionSyntax = "any") -> list[CompilerArgument]:
    """Parse the arguments that follow a driver.

    `flatten_arguments` restores `argv`, except that a list such as `-Wp,-MD,a.d,-DX` is split into one
    argument for each option if it contains a path or a bookkeeping option.
    """
    return _parse(tuple(argv), syntax)


def flatten_arguments(arguments: Iterable[CompilerArgument]) -> list[str]:
    return [token for argument in arguments for token in argument.argv]


def takes_separate_value(option: str, syntax: OptionSyntax = "any") -> bool:
    """Return whether the argument after `option` is its value."""
    return _parse_token(option, syntax)[1] is not None


def expand_response_files(
    arguments: Iterable[CompilerArgument],
    read_file: Callable[[str], str | None],
    syntax: OptionSyntax = "any",
) -> list[CompilerArgument]:
    """Replace each response file by its arguments, unless `read_file(path)` returns None.

    Raise ValueError beyond MAX_RESPONSE_FILE_DEPTH or MAX_ARGUMENT_COUNT.
    """
    expanded: list[CompilerArgument] = []
    pending = [(argument, 0) for argument in reversed(list(arguments))]
    visited_count = 0
    while pending:
        argument, depth = pending.pop()
        visited_count += 1
        if depth > MAX_RESPONSE_FILE_DEPTH:
            raise ValueError(f"response files are nested more than {MAX_RESPONSE_FILE_DEPTH} levels deep")
        if visited_count > MAX_ARGUMENT_COUNT:
            raise ValueError(f"the command has more than {MAX_ARGUMENT_COUNT:,} arguments")
        text = read_file(argument.path) if argument.category == "response-file" and argument.path else None
        if text is None:
            expanded.append(argument)
        else:
            argv = text.splitlines() if syntax == "rustc" else split_response_file(text)
            pending += [(nested, depth + 1) for nested in reversed(parse_arguments(argv, syntax))]
    return expanded


def _parse(argv: Sequence[str], syntax: _TableName) -> list[CompilerArgument]:
    arguments: list[CompilerArgument] = []
    index, count = 0, len(argv)
    while index < count:
        argument, value_form = _parse_token(argv[index], syntax)
        index += 1
        if value_form and index < count and not (value_form == "optional" and argv[index].startswith("-")):
            argument = _attach_value(argument, argv[index], syntax)
            index += 1
        if argument.name in FORWARDING_OPTIONS and argument.value:
            # The forwarded option's own value may be in the next argument: -Xlinker -rpath -Xlinker DIR.
            width = len(argument.argv)
            following = argv[index : index + width]
            if len(following) == width and following[0].startswith(argument.name) and _lacks_value(argument):
                arguments += _parse_forwarded(argument.name, (*argument.argv, *following))
                index += width
            else:
                arguments += _parse_forwarded(argument.name, argument.argv)
        else:
            arguments.append(argument)
    return arguments


@functools.lru_cache(maxsize=1 << 15)
def _parse_token(token: str, syntax: _TableName) -> tuple[CompilerArgument, OptionForm | None]:
    """Return the argument, and the option's form if its value is the next token."""
    if token.startswith("@"):
        category: OptionCategory = "module-map" if token.endswith(".modmap") else "response-file"
        return CompilerArgument((token,), category, "@", token[1:], token[1:] or None), None
    if not token.startswith("-") or token == "-":
        return CompilerArgument((token,), "input", "", token, None if token in ("", "-") else token), None
    table = get_option_table(syntax)
    if spec := table.by_name.get(token):
        argument = CompilerArgument((token,), spec.category, token, "" if spec.form == "prefix" else None)
        return argument, spec.form if spec.form in _VALUE_FORMS else None
    name, _, value = token.partition("=")
    spec = table.by_name.get(name)
    # nvcc accepts `=` after any option. In GCC, -I=DIR is relative to the sysroot.
    accepts_equals = ("equals", "joined") if syntax in ("nvcc", "any") else ("equals",)
    if spec is None or spec.form not in accepts_equals:
        prefixes = (table.by_prefix.get(token[:length]) for length in table.prefix_lengths)
        spec = next(filter(None, prefixes), None)
        if spec is None:
            return CompilerArgument((token,), "other", name, value or None), None
        value = token[len(spec.name) :]
    is_module_map = spec.name == "-fmodule-mapper=" and value.endswith(".modmap")
    path = _extract_path(value, syntax) if spec.is_path else None
    return CompilerArgument(
        (token,), "module-map" if is_module_map else spec.category, spec.name, value, path
    ), None


def _attach_value(option: CompilerArgument, value: str, syntax: _TableName) -> CompilerArgument:
    path = _extract_path(value, syntax) if get_option_table(syntax).by_name[option.name].is_path else None
    return CompilerArgument((*option.argv, value), option.category, option.name, value, path)


def _extract_path(value: str, syntax: _TableName) -> str | None:
    if syntax in ("rustc", "cargo", "any"):
        kind, separator, path = value.partition("=")
        if separator and kind in ("dependency", "crate", "native", "framework", "all"):
            return path or None
    return None if not value or value.startswith(("=", "$SYSROOT")) else value


def _split_forwarded(name: str, argv: Sequence[str]) -> list[str]:
    if name.endswith(","):
        return [item for token in argv for item in token.removeprefix(name).split(",")]
    return [token.removeprefix(f"{name}=") for token in argv if token != name]


def _lacks_value(forwarding: CompilerArgument) -> bool:
    syntax = FORWARDING_OPTIONS[forwarding.name][0]
    last = _parse(_split_forwarded(forwarding.name, forwarding.argv), syntax)[-1:]
    return bool(last) and len(last[0].argv) == 1 and _parse_token(last[0].argv[0], syntax)[1] is not None


@functools.lru_cache(maxsize=1 << 12)
def _parse_forwarded(name: str, argv: tuple[str, ...]) -> tuple[CompilerArgument, ...]:
    """Classify `-Wl,...` and its relatives by the options that they forward."""
    inner_syntax, default_category = FORWARDING_OPTIONS[name]
    tokens = _split_forwarded(name, argv)
    inner = _parse(tokens, inner_syntax)

    def wrap(option: CompilerArgument, outer_argv: tuple[str, ...]) -> CompilerArgument:
        is_specific = option.is_bookkeeping or (inner_syntax == "cpp" and option.is_compile_only)
        # An operand here is as likely the value of an option that the table lacks as it is a file.
        path = None if option.category == "input" else option.path
        category = option.category if is_specific else default_category
        return CompilerArgument(outer_argv, category, name, path or ",".join(option.argv), path)

    if len(inner) == 1:
        return (wrap(inner[0], argv),)
    if name.endswith(",") and any(
        option.is_bookkeeping or (option.path and option.category != "input") for option in inner
    ):
        return tuple(wrap(option, (name + ",".join(option.argv),)) for option in inner)
    return (CompilerArgument(argv, default_category, name, ",".join(tokens)),)
