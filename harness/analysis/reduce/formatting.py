"""Formats a reduced file for people to read."""

import subprocess

import clang_format  # type: ignore[import-untyped]

from harness.analysis.reduce.candidate import CandidateFile
from harness.analysis.reduce.passes.c_family import MAX_FINE_GRAINED_TOKENS
from harness.execution.session import Session
lazy from harness.analysis.reduce.passes.fortran import format_fortran

# Every option that adds or reorders tokens is off.
_CLANG_FORMAT_STYLE = (
    "{BasedOnStyle: LLVM, ColumnLimit: 100, SortIncludes: Never, SortUsingDeclarations: Never, "
    "FixNamespaceComments: false, BreakStringLiterals: false, AlignEscapedNewlines: DontAlign}"
)
_TIMEOUT_SECONDS = 30


def format_c_family(text: str, name: str) -> str:
    """Return `text` formatted by clang-format, or unchanged if that fails. `name` selects the language."""
    argv = [
        clang_format.get_executable("clang-format"),
        f"--style={_CLANG_FORMAT_STYLE}",
        f"--assume-filename={name}",
    ]
    try:
        return subprocess.run(
            argv,
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=True,
            timeout=_TIMEOUT_SECONDS,
        ).stdout
    except OSError, subprocess.SubprocessError:
        return text


def format_file(file: CandidateFile, session: Session) -> str:
    """Return the formatted text of `file`. Rust uses the rustfmt of the toolchain in `session`, if any."""
    text = file.render_text()
    if file.is_line_based or not file.tokens or len(file.tokens) > MAX_FINE_GRAINED_TOKENS:
        return text
    if file.language == "fortran":
        return format_fortran(file.tokens)
    if file.language == "rust":
        path = session.write_input("unformatted.rs", text)
        step = session.run_command(["rustfmt", "--quiet", "--edition=2021", "--emit=stdout", path])
        return text if step.failed or not step.stdout.strip() else step.stdout
    return format_c_family(text, file.name)
