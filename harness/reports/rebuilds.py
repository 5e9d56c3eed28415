"""The result of `rebuild`: for the terminal, as JSON, as CI cases and as one HTML page."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import jinja2
import msgspec

from harness.analysis.rebuild.model import PackageChange
from harness.core.redaction import redact_data
from harness.diagnostics.known_causes import KnownCause
from harness.reports.ci_case import CiCase
from harness.reports.rebuild_summary import PackageSummary
from harness.reports.text import Span, Style, StyledLine, format_count, format_table

_CHANGES: tuple[PackageChange, ...] = get_args(PackageChange)
_CHANGE_STYLES: dict[PackageChange, Style] = {"regressed": "red", "spurious": "yellow", "fixed": "green"}
_CI_STATUSES: dict[PackageChange, Literal["failure", "error", "skipped"]] = {
    "regressed": "failure",
    "spurious": "error",
    "still-failing": "skipped",
}
_DISPLAY_FIELDS = ("repository_errors", "workaround_description", "patch_excerpt", "reduced_excerpt")
_MAX_CELL_LENGTH = 110
_MAX_NAME_LENGTH = 40
# With more packages, the terminal's table omits those that pass.
_MAX_FULL_TABLE_ROWS = 40


class RegressionGroup(NamedTuple):
    cause: KnownCause
    packages: list[PackageSummary]


def group_regressions(packages: Sequence[PackageSummary]) -> list[RegressionGroup]:
    """Return one group for each cause, the largest first."""
    groups: dict[str, RegressionGroup] = {}
    for package in packages:
        if package.change == "regressed" and package.cause is not None:
            groups.setdefault(package.cause.id, RegressionGroup(package.cause, [])).packages.append(package)
    return sorted(groups.values(), key=lambda group: (-len(group.packages), group.cause.id))


def count_changes(packages: Sequence[PackageSummary]) -> dict[PackageChange, int]:
    counts = Counter(package.change for package in packages)
    return {change: counts[change] for change in _CHANGES}


def format_rebuild_title(packages: Sequence[PackageSummary]) -> str:
    counts = ", ".join(f"{count:,} {change}" for change, count in count_changes(packages).items() if count)
    return f"{format_count(len(packages), 'package')}: {counts}".removesuffix(": ")


def _sort_packages(packages: Sequence[PackageSummary]) -> list[PackageSummary]:
    return sorted(packages, key=lambda package: _CHANGES.index(package.change))


def _list_toolchains(packages: Sequence[PackageSummary]) -> dict[str, list[str]]:
    """Return the distinct toolchains of each side that was built. Recipes may each have their own."""
    sides = {"Old": [package.old for package in packages], "New": [package.new for package in packages]}
    return {side: sorted(set(filter(None, names))) for side, names in sides.items() if any(names)}


def _format_cell(text: str, max_length: int = _MAX_CELL_LENGTH) -> str:
    line = " ".join(text.split())
    return line if len(line) <= max_length else f"{line[: max_length - 3]}..."


def format_package_row(package: PackageSummary) -> list[str | Span]:
    change = Span(package.change, _CHANGE_STYLES.get(package.change, ""))
    return [_format_cell(package.name, _MAX_NAME_LENGTH), change, _format_cell(package.reason)]


def format_rebuild(packages: Sequence[PackageSummary]) -> list[StyledLine]:
    rows = [
        format_package_row(package)
        for package in _sort_packages(packages)
        if package.change != "passing" or len(packages) <= _MAX_FULL_TABLE_ROWS
    ]
    lines = [*format_table([["Package", "Change", "Detail"], *rows]), ""] if rows else []
    for cause, members in group_regressions(packages):
        lines.append(
            [Span(f"{format_count(len(members), 'regression')}: {cause.title}", "bold"), f" ({cause.id})"]
        )
        details = {"Since": cause.introduced_in, "Remedy": cause.hint, "Notes": cause.url}
        details["Packages"] = ", ".join(_format_cell(package.name, _MAX_NAME_LENGTH) for package in members)
        details["Example"] = members[0].command
        if fixed_count := sum(package.workaround is not None for package in members):
            details["Workarounds"] = f"found for {fixed_count:,} of {len(members):,}"
        lines += [[Span(f"  {label}: ", "cyan"), text] for label, text in details.items() if text]
        lines.append("")
    lines += [f"{side}: {'; '.join(names[:3])}" for side, names in _list_toolchains(packages).items()]
    return [*lines, [Span(f"{format_rebuild_title(packages)}.", "bold")]]


def serialize_rebuild(packages: Sequence[PackageSummary]) -> dict[str, Any]:
    return {
        "counts": count_changes(packages),
        "causes": [
            msgspec.structs.asdict(cause) | {"packages": [package.name for package in members]}
            for cause, members in group_regressions(packages)
        ],
        "packages": list(map(_serialize_package, packages)),
    }


def _serialize_package(package: PackageSummary) -> dict[str, Any]:
    fields = {
        key: value for key, value in msgspec.structs.asdict(package).items() if key not in _DISPLAY_FIELDS
    }
    cause = package.cause
    return fields | {"cause": cause and cause.id, "cause_title": cause and cause.title}


def build_rebuild_cases(packages: Sequence[PackageSummary]) -> list[CiCase]:
    return [
        CiCase(
            suite="rebuild",
            name=package.name,
            status=_CI_STATUSES.get(package.change, "ok"),
            label=package.change,
            reason=f"{package.cause.title}: {package.reason}" if package.cause else package.reason,
            recipe_file=package.recipe or package.source,
            errors=package.repository_errors,
            seconds=package.seconds,
        )
        for package in packages
    ]


def render_rebuild_page(packages: Sequence[PackageSummary], settings: dict[str, list[str]]) -> str:
    """`settings` has the KEY=VALUE arguments of each option, by its name."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    script = Path(__file__).with_name("rebuild.js").read_text()
    context = {
        "title": format_rebuild_title(packages),
        "settings": {option: values for option, values in settings.items() if values},
        "toolchains": _list_toolchains(packages),
        "counts": count_changes(packages),
        "groups": [(cause, len(members)) for cause, members in group_regressions(packages)],
        "packages": _sort_packages(packages),
    }
    # Redaction precedes escaping, which would hide a secret from its pattern.
    return environment.get_template("rebuild.html.j2").render(
        redact_data(msgspec.to_builtins(context)),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
