"""The result of a reduction."""

from typing import Any, Literal

import msgspec

from harness.compilers.detection import Compiler
from harness.diagnostics.model import Diagnostic
from harness.jobs.lockfile import Lock

type ReducedPhase = Literal["compile", "link", "run"]


class Reduction(msgspec.Struct, frozen=True, kw_only=True):
    """A reduced test case. `files` and `recipe_text` are redacted, and were run exactly as they are here."""

    phase: ReducedPhase
    # Text by file name.
    files: dict[str, str]
    flags: list[str]
    # A recipe that needs nothing but its toolchain.
    recipe_text: str
    document: dict[str, Any]
    lock: Lock
    errors: list[Diagnostic]
    # The recipe overrides of each configuration in which both the original and the result pass.
    references: tuple[dict[str, Any], ...] = ()
    # The compiler of the first reference that has a different one.
    accepted_by: Compiler | None = None
    # For a compiler crash: the name and text of a form without `#include`, if `files` has any.
    include_free: tuple[str, str] | None = None
    # The source of the first file in the original recipe.
    unit: str = ""
    # In bytes, after preprocessing; as written, if the preprocessor fails or does not apply.
    original_size: int = 0
    # The original code in that form, which the report of a crash attaches. May be empty for other failures.
    preprocessed: str = ""
    original_flags: list[str] = []
    notes: tuple[str, ...] = ()
    compiles: int = 0
    seconds: float = 0
    # False if the budget expired or the user interrupted the search.
    complete: bool = True

    @property
    def name(self) -> str:
        return next(iter(self.files))

    @property
    def source(self) -> str:
        return self.files[self.name]

    @property
    def size(self) -> int:
        return sum(len(text.encode()) for text in self.files.values())
