"""Text and JSON output for a bisection."""

from typing import Any

from harness.analysis.bisect.model import Attribution, Bisection, Probe, Transition
from harness.diagnostics.model import Diagnostic
from harness.execution.trial import Trial
from harness.reports.causes import group_by_cause
from harness.reports.text import Span, StyledLine, format_count, format_table, format_verdict
from harness.reports.trials import describe_toolchain, format_causes


def list_promoted_warnings(bisection: Bisection) -> list[Diagnostic]:
    """Return the errors of the failing neighbour that the passing one reports as warnings at that location."""
    if not bisection.has_transition:
        return []
    passing, failing = sorted(
        (bisection.old.trial, bisection.new.trial), key=lambda trial: trial.verdict == "reproduced"
    )
    warning_locations = {
        (diagnostic.file, diagnostic.line, diagnostic.column)
        for result in passing.results
        for diagnostic in result.diagnostics
        if diagnostic.severity == "warning"
    }
    return [
        error
        for error in failing.errors
        if error.line and (error.file, error.line, error.column) in warning_locations
    ]


def format_conclusion(bisection: Bisection) -> list[str]:
    old, new = bisection.old, bisection.new
    if bisection.flags is not None:
        required = f"these flags: {new.candidate.value}" if bisection.flags else "none of the flags."
        return [f"The failure needs {required}", *bisection.notes]
    if not bisection.has_transition:
        noun = "commit" if any(key.endswith(".rev") for key in new.candidate.overrides) else "version"
        return [f"It fails with every {noun} tried, from {old.candidate.value} to {new.candidate.value}."]
    sentences = [_format_transition(Transition(old, new, bisection.between))]
    if bisection.attribution:
        sentences += _format_attribution(bisection.attribution)
    if promoted := list_promoted_warnings(bisection):
        direction = "warning to error" if new.trial.verdict == "reproduced" else "error to warning"
        sentences.append(f"The same {format_count(len(promoted), 'diagnostic')} went from {direction}.")
    sentences += [
        f"With {probe.candidate.value}: {probe.trial.reason[:300]}"
        for probe in (old, new)
        if probe.trial.verdict == "passed" and _is_partial_pass(probe.trial)
    ]
    sentences += bisection.notes
    return sentences + [
        f"Another change: {_format_transition(other)}" for other in bisection.other_transitions
    ]


def _format_transition(transition: Transition) -> str:
    old, new = transition.old.candidate.value, transition.new.candidate.value
    event = "The failure arrives" if transition.new.trial.verdict == "reproduced" else "The failure goes away"
    if transition.new.ratio:
        event = f"The growth to {transition.new.ratio:.2f}x comes"
    if not transition.between:
        return f"{event} between {old} and {new}."
    skipped = ", ".join(probe.candidate.value for probe in transition.between)
    return f"{event} after {old} and by {new}; {skipped} gave no conclusive result."


def _format_attribution(attribution: Attribution) -> list[str]:
    if not attribution.differences:
        return []
    differences = ", ".join(
        f"{name.replace('_', ' ')} ({old} to {new})" for name, (old, new) in attribution.differences.items()
    )
    conclusion = {
        "compiler": "The cause is the compiler version",
        "environment": "The cause is the environment, not the compiler version",
        None: "No probe could separate these from the compiler version, so the cause is undetermined",
    }[attribution.cause]
    for probe in attribution.probes[-1:]:
        outcome = {"reproduced": "fails", "passed": "passes"}.get(probe.trial.verdict, "is inconclusive")
        conclusion += f": {probe.candidate.value} {'still ' * (attribution.cause == 'compiler')}{outcome}"
    return [f"The neighbours also differ in {differences}.", f"{conclusion}."]


def _is_partial_pass(trial: Trial) -> bool:
    return bool(trial.failed or (trial.recipe.build and trial.recipe.build.skipped_phase))


def sort_probes(bisection: Bisection) -> list[Probe]:
    """Return the probes in candidate order."""
    indexes = {candidate.value: index for index, candidate in enumerate(bisection.candidates)}
    return sorted(bisection.probes, key=lambda probe: indexes.get(probe.candidate.value, len(indexes)))


def format_bisection(bisection: Bisection) -> list[StyledLine]:
    def format_detail(probe: Probe) -> str:
        if not probe.is_conclusive:
            return f"skipped: {probe.trial.reason.splitlines()[0][:200]}"
        if probe.ratio:
            return f"{probe.ratio:.2f}x the old end"
        return describe_toolchain(probe.trial) + ("; without configure" if probe.is_frozen else "")

    rows = [
        (probe.candidate.value, format_verdict(probe.trial.verdict), format_detail(probe))
        for probe in sort_probes(bisection)
    ]
    failing = bisection.new if bisection.new.trial.verdict == "reproduced" else bisection.old
    summary = format_count(len(bisection.probes), "probe")
    if bisection.candidates:
        summary += f" of {format_count(len(bisection.candidates), 'candidate')}"
    return [
        *(format_table([("candidate", "verdict", ""), *rows]) if bisection.flags is None else ()),
        *format_causes(group_by_cause(failing.trial.results), "error", 1),
        "",
        *([Span(sentence, "bold")] for sentence in format_conclusion(bisection)),
        f"{summary}.",
    ]


def serialize_bisection(bisection: Bisection) -> dict[str, Any]:
    attribution = bisection.attribution or Attribution(None)
    return {
        **_serialize_transition(Transition(bisection.old, bisection.new, bisection.between)),
        "exact": bisection.has_transition and not bisection.between,
        "changed": bisection.has_transition,
        "cause": attribution.cause,
        "differences": {
            name: {"old": old, "new": new} for name, (old, new) in attribution.differences.items()
        },
        "cause_probes": list(map(_serialize_probe, attribution.probes)),
        "other_changes": list(map(_serialize_transition, bisection.other_transitions)),
        "skipped": list(map(_serialize_probe, bisection.skipped)),
        "probes": list(map(_serialize_probe, bisection.probes)),
        "candidates": [candidate.value for candidate in bisection.candidates],
        "flags": bisection.flags,
        "warnings_become_errors": list_promoted_warnings(bisection),
        "conclusion": format_conclusion(bisection),
    }


def _serialize_transition(transition: Transition) -> dict[str, Any]:
    return {
        "old": _serialize_probe(transition.old),
        "new": _serialize_probe(transition.new),
        "between": [probe.candidate.value for probe in transition.between],
    }


def _serialize_probe(probe: Probe) -> dict[str, Any]:
    trial = probe.trial
    return {
        "value": probe.candidate.value,
        "verdict": trial.verdict,
        "reason": trial.reason,
        "compiler": trial.compiler,
        "provider": trial.plan and trial.plan.job.toolchain.provider,
        "ratio": probe.ratio,
        "cached": trial.cached,
        "frozen": probe.is_frozen,
    }
