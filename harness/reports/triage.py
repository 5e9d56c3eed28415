"""The result of `triage`, for the terminal and as JSON."""

from typing import Any

from harness.analysis.triage import CauseGroup, Triage
from harness.reports.text import Span, StyledLine, format_count

# --json lists all of them.
_MAX_LISTED_LOGS = 5
_MAX_ERROR_LENGTH = 200


def serialize_triage(triage: Triage) -> dict[str, Any]:
    return {
        "causes": [_serialize_group(group) for group in triage.groups],
        "without_failure": [log.name for log in triage.without_failure],
        "unreadable": [{"log": log.name, "reason": log.read_error} for log in triage.unreadable],
    }


def _serialize_group(group: CauseGroup) -> dict[str, Any]:
    cause = group.causes[0]
    return {
        "id": cause.id,
        "title": cause.title,
        "known": group.logs[0].is_known,
        "introduced_in": _format_releases(group) or None,
        "remedy": cause.hint or None,
        "urls": _list_urls(group),
        "logs": [log.name for log in group.logs],
        "errors": [{"log": log.name, "line": log.line, "error": log.error} for log in group.logs],
    }


def _format_releases(group: CauseGroup) -> str:
    return ", ".join(sorted({cause.introduced_in for cause in group.causes if cause.introduced_in}))


def _list_urls(group: CauseGroup) -> list[str]:
    return sorted({cause.url for cause in group.causes if cause.url})


def format_triage(triage: Triage) -> list[StyledLine]:
    lines: list[StyledLine] = []
    for group in triage.groups:
        cause = group.causes[0]
        lines.append(
            [Span(f"{format_count(len(group.logs), 'log')}: {cause.title}", "bold"), f" ({cause.id})"]
        )
        details = {
            "Since": _format_releases(group),
            "Remedy": cause.hint,
            "Notes": " ".join(_list_urls(group)),
        }
        lines += [[Span(f"  {label}: ", "cyan"), text] for label, text in details.items() if text]
        lines += [
            [f"  {log.name}:{log.line}: ", Span((log.error or "")[:_MAX_ERROR_LENGTH], "dim")]
            for log in group.logs[:_MAX_LISTED_LOGS]
        ]
        if omitted := group.logs[_MAX_LISTED_LOGS:]:
            lines.append([Span(f"  and {len(omitted):,} more; --json lists all", "dim")])
        lines.append("")
    lines += [
        [Span("Skipped: ", "yellow"), log.read_error or ""] for log in triage.unreadable[:_MAX_LISTED_LOGS]
    ]
    failed_count = sum(len(group.logs) for group in triage.groups)
    summary = (
        f"{format_count(failed_count, 'failed log')} with {format_count(len(triage.groups), 'cause')}; "
        f"{len(triage.without_failure):,} without a failure; {len(triage.unreadable):,} unreadable."
    )
    return [*lines, [Span(summary, "bold")]]
