"""Identifies the documented root cause of a diagnostic."""

import re
from collections.abc import Iterable

import msgspec

from harness.compilers.detection import Compiler
from harness.compilers.languages import detect_language, is_source_path
from harness.diagnostics.cause_rules import CAUSE_RULES, CauseRule, Release
from harness.diagnostics.model import Diagnostic
from harness.diagnostics.normalization import MAX_MESSAGE_LENGTH, normalize_option, normalize_quotes

_FAMILY_NAMES = {"gcc": "GCC", "clang": "Clang"}
_MAX_NOTES = 10
_GCC_NOTES_URL = "https://gcc.gnu.org/gcc-{}/porting_to.html"
_CLANG_NOTES_URL = "https://releases.llvm.org/{}/tools/clang/docs/ReleaseNotes.html"
# The release under which each major version's notes are published, where that is not N.1.0.
_CLANG_NOTES_VERSIONS = {15: "15.0.0", 16: "16.0.0", 17: "17.0.1"}


class KnownCause(msgspec.Struct, frozen=True):
    id: str
    title: str
    # For example "GCC 15", or "GCC 13 or 15" if several releases made the change. None if no release did.
    introduced_in: str | None
    hint: str = msgspec.field(name="remedy")
    # The upstream porting notes or release notes.
    url: str | None


def identify_cause(diagnostic: Diagnostic, compiler: Compiler | None) -> KnownCause | None:
    """Return the known cause of `diagnostic`, or None.

    A change that a release introduced is excluded if `compiler` is older or of another family. The notes of a
    configure error are its test program's errors, and their cause has priority.
    """
    match = _match_rule(diagnostic, compiler)
    return match and _create_cause(*match)


def find_introducing_version(errors: Iterable[Diagnostic], compiler: Compiler) -> int | None:
    """Return the earliest major version of `compiler` that is documented to have introduced one of `errors`."""
    matches = filter(None, (_match_rule(error, compiler) for error in errors))
    return min((releases[-1].major_version for _, releases in matches if releases), default=None)


def _match_rule(diagnostic: Diagnostic, compiler: Compiler | None) -> tuple[CauseRule, list[Release]] | None:
    test_errors = diagnostic.notes[:1] if diagnostic.kind == "configure" else ()
    for error in (*test_errors, diagnostic):
        message = f"{_normalize_quoting(error.message)} [{normalize_option(error.option) or ''}]"
        parts = (error, *error.notes[:_MAX_NOTES])
        context = "\n".join(
            _normalize_quoting(line) for part in parts for line in (part.message, *part.excerpt)
        )
        paths = [error.file or "", *(location.file for location in error.included_from)]
        language = detect_language(paths[-1]) if is_source_path(paths[-1]) else None
        for rule in CAUSE_RULES:
            if error.kind not in rule.kinds or (rule.language and language not in (None, rule.language)):
                continue
            releases = _select_releases(rule, compiler)
            if (releases or not rule.releases) and any(
                re.search(symptom.message, message)
                and re.search(symptom.context, context)
                and any(re.search(symptom.path, path) for path in paths)
                for symptom in rule.symptoms
            ):
                return rule, releases
    return None


def _normalize_quoting(text: str) -> str:
    """In an English diagnostic, the only non-ASCII characters are quotes."""
    return re.sub(r"[^\x00-\x7f]+", "'", normalize_quotes(text[:MAX_MESSAGE_LENGTH]))


def _select_releases(rule: CauseRule, compiler: Compiler | None) -> list[Release]:
    """Return the releases of `rule` that `compiler` includes; if it is unknown, those of the first family."""
    family = compiler.name if compiler else next((release.family for release in rule.releases), None)
    major = re.match(r"\d{1,9}", compiler.version) if compiler else None
    return [
        release
        for release in rule.releases
        if release.family == family and (major is None or release.major_version <= int(major[0]))
    ]


def _create_cause(rule: CauseRule, releases: list[Release]) -> KnownCause:
    if not releases:
        return KnownCause(rule.id, rule.title, None, rule.hint, None)
    family, major_version, notes = releases[-1]
    versions = " or ".join(str(release.major_version) for release in releases)
    if notes.startswith("https:"):
        url = notes
    elif family == "gcc":
        url = _GCC_NOTES_URL.format(major_version) + (f"#{notes}" if notes else "")
    else:
        url = _CLANG_NOTES_URL.format(_CLANG_NOTES_VERSIONS.get(major_version, f"{major_version}.1.0"))
    return KnownCause(rule.id, rule.title, f"{_FAMILY_NAMES[family]} {versions}", rule.hint, url)
