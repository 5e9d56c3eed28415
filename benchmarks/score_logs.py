"""Scores the log reader on a directory of labelled logs: python benchmarks/score_logs.py DIRECTORY

DIRECTORY/expected.json lists, for each `file`: `has_failure`, `has_command`, the base names of the
`compiler` and of the `failing_sources`, the `first_error`, and optionally the `kind`, `target` and
`compiler_version`. A null or absent label is not scored. Exits 1 unless every log matches its labels.
"""

import argparse
import json
import re
import sys
from pathlib import Path, PurePosixPath
from typing import Any

from harness.errors import InvalidInputError
from harness.logs.facts.target import normalize_target_name
from harness.logs.model import LogReport
from harness.logs.reader import read_log

# Labels list only the first few sources of a log with more failures than this.
_MAX_FULLY_LABELLED_FAILURES = 20


def _get_base_name(path: str | None) -> str | None:
    return PurePosixPath(path).name if path else None


def find_mismatches(report: LogReport, label: dict[str, Any]) -> list[str]:
    failures = report.failures
    commands = [failure.argv for failure in failures if failure.argv]
    # Each pair is (actual, expected).
    pairs: dict[str, tuple[object, object]] = {
        "has_failure": (bool(failures), label["has_failure"]),
        "has_command": (bool(commands), label.get("has_command")),
    }
    if commands and label.get("has_command"):
        pairs["compiler"] = _get_base_name(commands[0][0]), label.get("compiler")
        # Without a command, a source's suffix may be inferred, so sources are scored only here.
        sources = {_get_base_name(failure.source) for failure in failures if failure.source}
        expected_sources = set(label["failing_sources"])
        is_partial = len(failures) > _MAX_FULLY_LABELLED_FAILURES
        pairs["failing_sources"] = sources & expected_sources if is_partial else sources, expected_sources
    if failures and (expected := label.get("first_error")):
        error = failures[0].diagnostics[0]
        pairs["file"] = _get_base_name(error.file), expected.get("file")
        pairs["line"] = error.line, expected.get("line")
        # Here null is a label: the diagnostic has no column or option.
        pairs |= {
            key: ([getattr(error, key)], [expected[key]]) for key in ("column", "option") if key in expected
        }
        if (expected["message_contains"] or "") not in error.message:
            pairs["message"] = error.message, expected["message_contains"]
    if failures and (kind := label.get("kind")) not in (failures[0].kind, failures[0].phase):
        pairs["kind"] = failures[0].kind, kind
    # A label with a space is a description, such as "android (CPU not shown)".
    if (target := label.get("target")) and " " not in target:
        # Apple's triples spell one architecture in two ways.
        target = target.replace("aarch64-apple", "arm64-apple")
        actual = report.target and normalize_target_name(
            report.target.value.replace("aarch64-apple", "arm64-apple")
        )
        # A label that is only an architecture says nothing about the system or the C library.
        if "-" in target or not f"{actual}".startswith(f"{target}-"):
            pairs["target"] = actual, normalize_target_name(target, commands[0] if commands else ())
    if version := re.search(r"\d[\d.]*", label.get("compiler_version") or ""):
        actual = report.compiler and report.compiler.version
        if not f"{actual}.".startswith(f"{version[0]}."):
            pairs["compiler_version"] = actual, version[0]
    return [
        f"{name}: got {actual!r}, expected {expected!r}"
        for name, (actual, expected) in pairs.items()
        if expected is not None and actual != expected
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    if not (directory / "expected.json").is_file():
        parser.error(f"{directory} contains no expected.json")
    labels = json.loads((directory / "expected.json").read_text(encoding="utf-8"))
    correct_count = 0
    for label in labels:
        try:
            mismatches = find_mismatches(read_log(directory / label["file"]), label)
        except InvalidInputError as error:
            mismatches = [error.message]
        correct_count += not mismatches
        print(
            "WRONG" if mismatches else "ok   ", label["file"], *(f"\n        {each}" for each in mismatches)
        )
    print(f"{correct_count} of {len(labels)} logs match their labels")
    return 0 if correct_count == len(labels) else 1


if __name__ == "__main__":
    sys.exit(main())
