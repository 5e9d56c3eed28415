"""An investigation as a bug report: Markdown for an issue tracker, and a self-contained HTML page."""

import shlex
from pathlib import Path
from typing import Any

import jinja2

from harness.analysis.investigation import Investigation
from harness.analysis.portability import BASELINE_TARGET
from harness.compilers.languages import detect_language
from harness.core.redaction import redact_data, redact_secrets
from harness.core.versions import parse_version
from harness.diagnostics.known_causes import KnownCause
from harness.execution.trial import Trial
from harness.execution.verdict import describe_exit_status, evaluate_against_reference
from harness.reports import markdown
from harness.reports.bisections import format_conclusion, sort_probes
from harness.reports.causes import group_by_cause
from harness.reports.explorer import build_explorer_link
from harness.reports.matrices import get_expected_verdict
from harness.reports.text import format_size
from harness.reports.trials import describe_error_counts, describe_toolchain
from harness.reports.workarounds import (
    NO_WORKAROUND_MESSAGE,
    describe_effect,
    describe_verification,
    format_headline,
    select_snippets,
)

# GitHub accepts 65,536 characters in an issue.
_MAX_OUTPUT_LENGTH = 8000
_MAX_SOURCE_LENGTH = 16_000
_MAX_TITLE_LENGTH = 200
_MAX_ERRORS = 12
_MAX_MATRIX_ROWS = 100


def get_preprocessed_name(investigation: Investigation) -> str | None:
    """Return the name of the preprocessed file that a crash report attaches, if there is one."""
    reduction = investigation.reduction
    if not (investigation.verbose_version and reduction and reduction.preprocessed):
        return None
    return f"preprocessed{'.i' if detect_language(reduction.name) == 'c' else '.ii'}"


def describe_baseline(investigation: Investigation) -> str | None:
    """State whether the failure also occurs on x86_64. Return None if that is the recipe's target."""
    trial = investigation.baseline
    if trial is None or trial.verdict == "unavailable":
        reason = trial.reason if trial else investigation.skip_reasons.get(BASELINE_TARGET)
        return reason and f"It could not be tried on {BASELINE_TARGET}: {reason.splitlines()[0]}"
    toolchain = describe_toolchain(trial)
    if trial.verdict == "reproduced":
        return f"It also occurs on {BASELINE_TARGET}, with {toolchain}."
    if trial.verdict == "passed":
        return f"It does not occur on {BASELINE_TARGET}: the recipe passes with {toolchain}."
    return f"It was not seen on {BASELINE_TARGET}, where the recipe fails differently. {trial.reason}"


def describe_known_cause(cause: KnownCause) -> str:
    return f"{cause.title}{f' (since {cause.introduced_in})' if cause.introduced_in else ''}."


def render_report_pages(investigation: Investigation) -> dict[str, str]:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=jinja2.select_autoescape(["html.j2"], default=False),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "text": markdown.escape_text,
        "code": markdown.format_code,
        "block": markdown.format_code_block,
    }
    # Redaction precedes escaping, which would hide a secret from its pattern.
    context = redact_data(
        _build_failure_context(investigation.trial) | _build_analysis_context(investigation)
    )
    context["reduced"] = _build_reduction_context(investigation)
    return {
        name: environment.get_template(f"{name}.j2").render(context) for name in ("report.md", "report.html")
    }


def _truncate_text(text: str, max_length: int) -> str:
    if len(text) <= max_length:
        return text
    return f"{redact_secrets(text)[:max_length]}\n[{len(text) - max_length:,} more characters]"


def _build_failure_context(trial: Trial) -> dict[str, Any]:
    causes = group_by_cause(trial.results)
    step = (trial.failed or trial.results[-1:])[0].step
    if causes:
        title = redact_secrets(causes[0].title)[:_MAX_TITLE_LENGTH]
    elif step.failed:
        subject = "The program" if step.phase == "run" else step.source or f"The {step.phase} step"
        title = f"{subject} {describe_exit_status(step)}"
    else:
        title = "The program gives a wrong result"
    output = step.stdout * (step.phase == "run") + step.stderr
    if step.phase in ("configure", "generate") and len(output) > _MAX_OUTPUT_LENGTH:
        # A build step reports its error last.
        output = "[...]\n" + redact_secrets(output)[-_MAX_OUTPUT_LENGTH // 2 :].partition("\n")[2]
    return {
        "name": trial.recipe.name,
        "title": title,
        "description": trial.recipe.description,
        "verdict": trial.verdict,
        "notes": list(trial.notes),
        "toolchain": describe_toolchain(trial),
        "error_counts": describe_error_counts(trial.results) if causes else "",
        "command": _truncate_text(shlex.join(step.argv), _MAX_OUTPUT_LENGTH),
        "output": _truncate_text(output, _MAX_OUTPUT_LENGTH),
        "check": step.check
        and {
            "name": step.check.source_name,
            "language": step.check.language,
            "program": _truncate_text(step.check.program, _MAX_SOURCE_LENGTH),
            "arguments": shlex.join(step.check.arguments),
            "output": _truncate_text(step.check.output, _MAX_OUTPUT_LENGTH),
        },
        "errors": [
            {key: getattr(error, key) for key in ("location", "message", "option", "excerpt")}
            for error in trial.errors[:_MAX_ERRORS]
        ],
        "omitted_error_count": max(0, len(trial.errors) - _MAX_ERRORS),
    }


def _build_timeline(investigation: Investigation) -> list[tuple[str, str, str, bool]]:
    """Return (version, verdict, toolchain, is adjacent to the change) for each compiler version that was run."""
    failing, bisection = investigation.trial, investigation.bisection
    if bisection is None:
        return []
    trials = {probe.candidate.value: probe.trial for probe in sort_probes(bisection)}
    for _, trial in investigation.matrix or ():
        is_same_family = trial.compiler and failing.compiler and trial.compiler.name == failing.compiler.name
        changed_keys = trial.recipe.origin.overridden_keys - failing.recipe.origin.overridden_keys
        if is_same_family and changed_keys <= {"compiler", "expect"}:
            trials.setdefault(str(trial.compiler), evaluate_against_reference(trial, failing))
    boundary = (
        (bisection.old.candidate.value, bisection.new.candidate.value) if bisection.has_transition else ()
    )
    return [
        (version, trials[version].verdict, describe_toolchain(trials[version]), version in boundary)
        for version in sorted(trials, key=parse_version)
    ]


def _build_analysis_context(investigation: Investigation) -> dict[str, Any]:
    return {
        "log_causes": investigation.log_causes,
        "known_causes": [
            (describe_known_cause(cause), cause.hint, cause.url) for cause in investigation.known_causes
        ],
        "baseline": describe_baseline(investigation),
        "timeline": _build_timeline(investigation),
        "conclusion": format_conclusion(investigation.bisection) if investigation.bisection else [],
        "matrix": [
            (
                ", ".join(cell.texts.values()),
                trial.verdict,
                get_expected_verdict(trial),
                describe_toolchain(trial),
            )
            for cell, trial in (investigation.matrix or [])[:_MAX_MATRIX_ROWS]
        ],
        "workarounds": [
            {
                "headline": format_headline(workaround),
                "effect": workaround.effect,
                "effect_text": describe_effect(workaround),
                "verification": " ".join(describe_verification(workaround)),
                "explanation": workaround.explanation[:1].upper() + workaround.explanation[1:].rstrip("."),
                "patch": _truncate_text(
                    (workaround.patch or b"").decode(errors="replace"), _MAX_OUTPUT_LENGTH
                ),
                "snippets": select_snippets(workaround),
            }
            for workaround in investigation.workarounds or ()
        ],
        "no_workaround_message": NO_WORKAROUND_MESSAGE,
        "verbose_version": investigation.verbose_version,
        "preprocessed_name": get_preprocessed_name(investigation),
        "skip_reasons": investigation.skip_reasons,
    }


def _build_reduction_context(investigation: Investigation) -> dict[str, Any] | None:
    """The reducer has redacted the files already, and the report shows the exact text that it verified."""
    trial, reduction = investigation.trial, investigation.reduction
    if reduction is None:
        return None
    cuda = trial.plan.job.toolchain.cuda if trial.plan else None
    return {
        "name": reduction.name,
        "files": [
            (
                name,
                detect_language(name) or "",
                _truncate_text(text, _MAX_SOURCE_LENGTH // len(reduction.files)),
            )
            for name, text in reduction.files.items()
        ],
        "flags": redact_secrets(shlex.join(reduction.flags)),
        "sizes": f"{format_size(reduction.original_size)} to {format_size(reduction.size)}",
        "notes": redact_data(list(reduction.notes)),
        "link": reduction.phase == "compile"
        and len(reduction.files) == 1
        and trial.compiler
        and build_explorer_link(
            reduction.name, reduction.source, reduction.flags, trial.compiler, trial.recipe.target, cuda
        ),
    }
