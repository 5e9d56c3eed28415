"""The diagnostics that a candidate must produce to have the same failure."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple, Self

from harness.analysis.reduce.sources.headers import is_toolchain_path
from harness.compilers.arguments import CompilerArgument
from harness.diagnostics.matching import Signature, compute_signature, list_explanatory_notes
from harness.diagnostics.model import Diagnostic
from harness.diagnostics.normalization import (
    MAX_MESSAGE_LENGTH,
    Strictness,
    contains_text,
    extract_stable_substring,
    is_candidate_note,
    is_context_note,
    normalize_quotes,
)
from harness.execution.trial import StepResult

# The parts of a linker message that name objects, or the symbol at which a table happened to overflow.
_LINK_LOCATION = re.compile(r"; .*|(?<=fit: )(\w+) against .*| defined in .*|\S+\.o\b\S*")
_RUST_ERROR_CODE = re.compile(r"E\d{4}")
_CRASH_SITE = re.compile(r"during \w+ pass: \S+|Running pass '.*?'")
_FIRST_TEMPLATE_ARGUMENT = re.compile(r"(?:\[with \w+ = |^(?:struct|class) [\w:]+<)([^;]*)")
_COMPARED_FRAME_COUNT = 4
_MAX_REQUIRED_OVERLOADS = 2
# Deleting code causes these warnings; they do not indicate a new defect.
_DELETION_WARNING = re.compile(
    r"unused|unneeded|never (defined|referenced|used)|but not (defined|used)|has no effect|missing-(proto|decl)"
    r"|undefined-in|-Wattributes|misleading-indentation|empty-body"
)
_IMPLICIT_DECLARATION = re.compile(r"-Wimplicit-(int|function-declaration)$")


def compute_error_key(diagnostic: Diagnostic) -> Signature:
    """Return the signature with all names and types, without what depends on positions or object names."""
    key = compute_signature(diagnostic, Strictness.SAME_COMPILER)
    return key._replace(message=_LINK_LOCATION.sub(r"\1", key.message)) if key.kind == "linker" else key


class TargetError(NamedTuple):
    """One error that every candidate must have."""

    key: Signature
    # The substrings of its message that the recipe expects.
    expected_texts: tuple[str, ...]
    required_notes: frozenset[str]
    # Notes on overload candidates. They may disappear, but no new one may appear.
    overload_notes: frozenset[str]
    asserted_names: frozenset[str]

    @classmethod
    def from_diagnostic(cls, error: Diagnostic, expected_texts: Iterable[str] = ()) -> Self:
        required_notes, overload_notes = _classify_notes(error)
        overloads = [note for note in error.notes if note.message.startswith("candidate")]
        # With few overloads, all of them in the project, the reason that each is rejected is the cause.
        if len(overloads) <= _MAX_REQUIRED_OVERLOADS and all(
            note.file and not is_toolchain_path(note.file) for note in overloads
        ):
            required_notes |= overload_notes
        texts = tuple(text for text in expected_texts if _contains_text(error, text))
        return cls(
            compute_error_key(error), texts, required_notes, overload_notes, _extract_asserted_names(error)
        )

    def list_quoted_names(self) -> list[str]:
        return re.findall(r"'([^']+)'", self.key.message) if self.key.kind == "compile" else []

    def matches(self, error: Diagnostic) -> bool:
        if compute_error_key(error) != self.key:
            return False
        notes, overload_notes = _classify_notes(error)
        return (
            notes | overload_notes >= self.required_notes
            and overload_notes <= self.overload_notes
            and _extract_asserted_names(error) == self.asserted_names
            and all(_contains_text(error, text) for text in self.expected_texts)
        )


class FailureSignature(NamedTuple):
    targets: tuple[TargetError, ...]
    # All errors of the original step. A candidate may have no others.
    original_errors: frozenset[Signature]

    @classmethod
    def from_result(
        cls, result: StepResult, errors: Sequence[Diagnostic], expected_texts: Sequence[str] = ()
    ) -> Self:
        targets = tuple(TargetError.from_diagnostic(error, expected_texts) for error in errors)
        return cls(targets, collect_error_keys(result))

    def find_errors(self, result: StepResult) -> list[Diagnostic]:
        """Return one error of `result` for each target, or an empty list if any target is missing."""
        errors = result.errors
        matches = [next(filter(target.matches, errors), None) for target in self.targets]
        return [] if None in matches or result.step.limit else list(filter(None, matches))


def collect_error_keys(result: StepResult) -> frozenset[Signature]:
    return frozenset(map(compute_error_key, result.errors))


def collect_warning_keys(results: Iterable[StepResult]) -> frozenset[Signature]:
    """Return the keys of the warnings that can indicate a defect."""
    return frozenset(
        compute_signature(diagnostic)
        for result in results
        for diagnostic in result.diagnostics
        if diagnostic.severity == "warning"
        and not _DELETION_WARNING.search(f"{diagnostic.message} {diagnostic.option}")
    )


def has_implicit_declaration(warning_keys: Iterable[Signature]) -> bool:
    return any(_IMPLICIT_DECLARATION.match(key.option or "") for key in warning_keys)


def list_error_locations(error: Diagnostic) -> list[Diagnostic]:
    """Return `error` and its notes that have a location, except overloads, which are reachable by name."""
    notes = takewhile(lambda note: not is_candidate_note(note), error.notes)
    return [item for item in (error, *notes) if item.file and item.line and item.kind != "assembler"]


def list_required_note_texts(error: Diagnostic) -> list[str]:
    """Return the notes that identify the cause of `error`, as the compiler printed them."""
    required_notes, _ = _classify_notes(error)
    return [
        extract_expected_text(note)
        for note in error.notes
        if compute_error_key(note).message in required_notes and "'" in normalize_quotes(note.message)
    ]


def list_quoted_lexemes(error: Diagnostic) -> set[str]:
    """Return the names and keywords that `error` and its required notes quote, without typedef expansions."""
    texts = [compute_error_key(error).message, *_classify_notes(error)[0]]
    quotations = (match for text in texts for match in re.findall(r"(?<!aka )'([^']+)'|'[^']+'", text))
    return {lexeme for quotation in quotations for lexeme in re.findall(r"[A-Za-z_]\w*", quotation)}


def list_named_flags(
    errors: Iterable[Diagnostic], flags: Iterable[CompilerArgument]
) -> list[CompilerArgument]:
    """Return the `flags` that an error of the driver names."""
    text = " ".join(error.message for error in errors if error.kind == "driver")
    names = set(re.findall(r"(?<![\w-])-[\w+-]+", text))
    return [flag for flag in flags if flag.argv[0].partition("=")[0] in names]


def extract_expected_text(diagnostic: Diagnostic) -> str:
    """Return the part of the message to put in `expect`. A linker names other objects after a semicolon."""
    is_linker = diagnostic.kind == "linker"
    message = diagnostic.message.partition("; ")[0] if is_linker else diagnostic.message
    return extract_stable_substring(message, MAX_MESSAGE_LENGTH)


def _contains_text(error: Diagnostic, text: str) -> bool:
    return any(contains_text(item.message, text) for item in (error, *list_explanatory_notes(error)))


def _extract_asserted_names(error: Diagnostic) -> frozenset[str]:
    """Return the names in the type that fails a static assertion, which GCC's message omits."""
    is_assertion = "static assertion" in error.message
    argument = _FIRST_TEMPLATE_ARGUMENT.search(error.function or "") if is_assertion else None
    return frozenset(re.findall(r"\w+\b(?!::)", argument[1]) if argument else ())


def _classify_notes(error: Diagnostic) -> tuple[frozenset[str], frozenset[str]]:
    """Return the normalized notes that explain `error`, and those about overload candidates."""
    if error.kind == "linker":
        return frozenset(), frozenset()
    if error.kind == "crash":
        sites = [match[0] for note in error.notes if (match := _CRASH_SITE.match(note.message))]
        frames = [note.message for note in error.notes if note.kind == "crash" and note.file is None]
        has_location = ", at " in error.message or any(site.startswith("Running") for site in sites)
        frames = [] if has_location else [frame for frame in frames if "'" not in frame]
        return frozenset(sites + frames[:_COMPARED_FRAME_COUNT]), frozenset()
    notes = [note for note in error.notes if not is_context_note(note)]
    if _RUST_ERROR_CODE.fullmatch(error.option or ""):
        # The label of the primary span has the types. The other notes are mostly suggestions.
        notes = [note for note in notes if note.location == error.location][:1]
    first_overload = next((index for index, note in enumerate(notes) if is_candidate_note(note)), len(notes))
    explanations, overloads = (
        frozenset(compute_error_key(note).message for note in part if "'" in normalize_quotes(note.message))
        for part in (notes[:first_overload], notes[first_overload:])
    )
    return explanations, overloads
