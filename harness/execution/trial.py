"""A trial: the parsed outcome of one recipe, and its verdict."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from harness.compilers.detection import Compiler
from harness.core.lazy_patterns import LazyPattern
from harness.diagnostics.model import Diagnostic, DiagnosticKind
from harness.diagnostics.parser import parse_configure_output, parse_diagnostics, strip_ansi_codes
from harness.diagnostics.program_errors import select_program_error
from harness.execution.planner import Plan
from harness.jobs.model import Outcome, Step
from harness.recipe.model import Program, Recipe

Verdict = Literal["reproduced", "passed", "different", "unavailable"]

# Lines of make and Ninja that only report that a command failed.
_BUILD_TOOL_STATUS = LazyPattern(
    r"\S*make(?:\[\d+\])?: (?:\*\*\* (?:\[|Waiting)|(?:Leav|Enter)ing directory|Target .* not remade)"
    r"|ninja: build stopped"
)
_MAKE_FAILURE = LazyPattern(r"\S*make(?:\[\d+\])?: \*\*\* \[")
_MAX_CONTEXT_LINES = 20
_MAX_LINE_LENGTH = 1000


class StepResult(msgspec.Struct, frozen=True):
    """A step with its diagnostics."""

    step: Step
    diagnostics: tuple[Diagnostic, ...]
    # Whether the step's stdout was compared with `run.correct_stdout`, and whether it differed.
    is_output_checked: bool = False
    has_wrong_output: bool = False

    @property
    def failed(self) -> bool:
        return self.step.failed or self.has_wrong_output

    @property
    def errors(self) -> list[Diagnostic]:
        if not self.step.failed:
            return []
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error"]


class Trial(msgspec.Struct, frozen=True, kw_only=True):
    recipe: Recipe
    verdict: Verdict
    # One sentence that explains the verdict; for `unavailable`, the error and its hint.
    reason: str
    notes: tuple[str, ...] = ()
    plan: Plan | None = None
    outcome: Outcome | None = None
    results: tuple[StepResult, ...] = ()
    # Parsed from the compiler's --version output.
    compiler: Compiler | None = None
    cached: bool = False
    # A missing unit is not an error of the environment: a search over commits skips that commit.
    missing_unit: bool = False

    @property
    def errors(self) -> list[Diagnostic]:
        return [error for result in self.results for error in result.errors]

    @property
    def units(self) -> list[StepResult]:
        return [result for result in self.results if result.step.phase == "compile"]

    @property
    def program(self) -> StepResult | None:
        return next((result for result in self.results if result.step.phase == "run"), None)

    @property
    def failed(self) -> list[StepResult]:
        return [result for result in self.results if result.failed]

    @property
    def as_expected(self) -> bool:
        return self.verdict == ("passed" if self.recipe.expect == "pass" else "reproduced")


def parse_steps(steps: Iterable[Step], program: Program | None) -> tuple[StepResult, ...]:
    correct_stdout = program.correct_stdout if program else None
    return tuple(parse_step(step, correct_stdout) for step in steps)


def parse_step(step: Step, correct_stdout: str | None = None) -> StepResult:
    """Parse the diagnostics of `step`. Every failed build step gets an error, unless it exceeded a limit."""
    if step.phase == "run":
        return _parse_program_step(step, correct_stdout)
    if step.phase == "configure":
        diagnostics = parse_configure_output(step.stderr) if step.failed else []
    else:
        has_cargo_json = step.stdout.startswith('{"reason"')
        diagnostics = parse_diagnostics(f"{step.stdout}\n{step.stderr}" if has_cargo_json else step.stderr)
    if step.failed and not step.limit:
        is_compiler = step.phase not in ("configure", "generate")
        if is_compiler and step.signal and not any(diagnostic.kind == "crash" for diagnostic in diagnostics):
            message = f"the compiler died of {step.signal}"
            diagnostics.append(Diagnostic(severity="error", kind="crash", message=message))
        elif not any(diagnostic.severity == "error" for diagnostic in diagnostics):
            diagnostics.append(_build_fallback_error(step, is_compiler))
    if step.check is not None:
        _attach_check_errors(diagnostics, step.check.output)
    return StepResult(step, tuple(diagnostics))


def _parse_program_step(step: Step, correct_stdout: str | None) -> StepResult:
    # A program may print anything, so only a panic that terminated it is a diagnostic.
    diagnostics = parse_diagnostics(step.stderr) if step.failed and "thread '" in step.stderr else []
    panics = tuple(diagnostic for diagnostic in diagnostics if diagnostic.kind == "panic")
    if correct_stdout is None:
        return StepResult(step, panics)
    is_wrong = _split_output_lines(step.stdout) != _split_output_lines(correct_stdout)
    return StepResult(step, panics, is_output_checked=True, has_wrong_output=is_wrong)


def _split_output_lines(output: str) -> list[str]:
    """Trailing whitespace is ignored: YAML scalar styles and editors do not preserve it."""
    return [line.rstrip() for line in output.rstrip().split("\n")]


def _build_fallback_error(step: Step, is_compiler: bool) -> Diagnostic:
    """Use the message before make's first report, or else the last line. The lines around it become notes."""
    output = [line.strip()[:_MAX_LINE_LENGTH] for line in strip_ansi_codes(step.stderr).splitlines()]
    output = list(filter(None, output))
    report_index = next((index for index, line in enumerate(output) if _MAKE_FAILURE.match(line)), None)
    lines = [line for line in output[:report_index] if not _BUILD_TOOL_STATUS.match(line)] or output
    subject = "compiler" if is_compiler else f"{step.phase} step"
    message = None if report_index is None else select_program_error(lines, accepts_any_wording=True)
    message = message or (
        lines[-1] if lines else f"the {subject} exited with {step.signal or step.exit_code}"
    )
    kind: DiagnosticKind = "configure" if step.phase == "configure" else "driver"
    context = [] if is_compiler else [line for line in lines[-_MAX_CONTEXT_LINES - 1 :] if line != message]
    notes = tuple(Diagnostic(severity="note", kind=kind, message=line) for line in context)
    return Diagnostic(severity="error", kind=kind, message=message, notes=notes)


def _attach_check_errors(diagnostics: list[Diagnostic], compiler_output: str) -> None:
    """Add the errors of the failed test program to the notes of the first configure error."""
    causes = [error for error in parse_diagnostics(compiler_output) if error.severity == "error"]
    for index, error in enumerate(diagnostics):
        if error.severity == "error" and causes:
            # CMake quotes the same errors in its own output, with lines wrapped.
            notes = (*causes, *(note for note in error.notes if note.severity != "error"))
            diagnostics[index] = msgspec.structs.replace(error, notes=notes)
            return
