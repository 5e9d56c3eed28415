"""Workarounds as text, as JSON and as patch files."""

import shlex
from collections.abc import Sequence
from typing import Any

from harness.analysis.workarounds.model import Workaround
from harness.reports.text import Span, StyledLine, format_count
from harness.reports.trials import describe_toolchain
from harness.reports.workaround_snippets import PACKAGING_FORMATS, format_snippets

NO_WORKAROUND_MESSAGE = (
    "No workaround was found: no source repair, flag, package or compiler that was tried passes."
)
_MAX_PATCH_LINES = 60
_BASELINE_RESULTS = {
    "same-code": "it builds, and the generated code is unchanged ({} compared)",
    "different-code": "it builds, and the generated code changes ({} compared)",
    "fails": "the original builds, and the patch does not",
    "not-applicable": "the original does not build",
    "unavailable": "not checked, since the toolchain is unavailable; so the patch is not labelled a fix",
}


def render_patch_files(workarounds: Sequence[Workaround]) -> dict[str, bytes]:
    return {item.patch_name: item.patch for item in workarounds if item.patch}


def format_headline(workaround: Workaround) -> str:
    if workaround.kind == "patch":
        return f"patch -p1 < {workaround.patch_name}"
    parts = {
        "install {}": " ".join(workaround.packages),
        "remove {}": shlex.join(workaround.removed_flags),
        "{}": shlex.join(workaround.flags) or workaround.compiler,
        "cuda {}": workaround.cuda,
    }
    return ", ".join(template.format(value) for template, value in parts.items() if value)


def select_snippets(workaround: Workaround) -> dict[str, str]:
    """Return the snippets for packagers, and for the project's build system or, if it is unknown, the common ones."""
    job = workaround.trial.plan.job if workaround.trial.plan else None
    snippets = format_snippets(workaround)
    system = job.build.settings.system if job and job.build else None
    systems = [system] if system in snippets else ["cmake", "make", "env"]
    names = [*(systems if workaround.kind != "patch" else ()), *PACKAGING_FORMATS, "recipe"]
    return {name: snippets[name] for name in names if name and name in snippets}


def describe_verification(workaround: Workaround) -> list[str]:
    """Return sentences on what was run, and on what remains to be checked."""
    trial = workaround.trial
    units = format_count(len(trial.units), "unit")
    if workaround.scope == "build":
        sentences = [f"Verified: the whole build passes from a fresh configure ({units})."]
    else:
        program = ", and the program ran" if trial.program else ""
        sentences = [f"Verified on {units}{program}. Only the units were checked, not a whole build."]
    if workaround.kind in ("compiler", "cuda"):
        sentences.append(f"The toolchain that passes is {describe_toolchain(trial)}.")
    if workaround.scope == "build" and workaround.apply and workaround.apply.env:
        assignments = (f"{name}={shlex.quote(value)}" for name, value in workaround.apply.env.items())
        sentences.append(f"It requires: export {' '.join(assignments)}")
    for check in workaround.baselines:
        result = _BASELINE_RESULTS[check.result].format(format_count(check.unit_count, "unit"))
        sentences.append(f"With {check.toolchain}: {result}.")
    if workaround.stdout is not None:
        sentences.append(
            f"The program now prints {workaround.stdout[:500]!r}. Set run.correct_stdout to check it."
        )
    return [*sentences, *workaround.notes]


def serialize_workaround(workaround: Workaround) -> dict[str, Any]:
    changes: dict[str, Any] = {
        "flags": workaround.flags,
        "removed_flags": workaround.removed_flags,
        "patch": workaround.patch and workaround.patch.decode(errors="replace"),
        "packages": workaround.packages,
        "compiler": workaround.compiler,
        "cuda": workaround.cuda,
        "stdout": workaround.stdout,
    }
    return {
        "kind": workaround.kind,
        "effect": workaround.effect,
        **{key: value for key, value in changes.items() if value or key == workaround.kind},
        "why": workaround.explanation,
        "apply": workaround.apply,
        "verified": {
            "scope": workaround.scope,
            "toolchain": describe_toolchain(workaround.trial),
            "units": len(workaround.trial.units),
            "run": workaround.trial.program is not None,
            "baselines": workaround.baselines,
        },
        "notes": workaround.notes,
        "snippets": format_snippets(workaround),
    }


def describe_effect(workaround: Workaround) -> str:
    return "is a guess" if workaround.effect == "guess" else f"{workaround.effect} it"


def format_workarounds(workarounds: Sequence[Workaround]) -> list[StyledLine]:
    lines: list[StyledLine] = []
    for number, workaround in enumerate(workarounds, 1):
        effect = Span(describe_effect(workaround), "green" if workaround.effect == "fixes" else "yellow")
        headline = Span(f"{number}. {format_headline(workaround)}", "bold")
        lines.append([headline, " ", effect, f": {workaround.explanation}"])
        patch_lines = (workaround.patch or b"").decode(errors="replace").splitlines()
        lines += [f"   {line}" for line in patch_lines[:_MAX_PATCH_LINES]]
        if patch_lines[_MAX_PATCH_LINES:] or (patch_lines and workaround.kind != "patch"):
            lines.append(f"   The whole patch is {workaround.patch_name}.")
        lines += [f"   {sentence}" for sentence in describe_verification(workaround)]
        for name, snippet in select_snippets(workaround).items():
            lines.append([Span(f"   {name + ':':<11}", "dim"), snippet.replace("\n", "\n" + " " * 14)])
        lines.append("")
    return lines or [NO_WORKAROUND_MESSAGE]
