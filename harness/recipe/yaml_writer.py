"""Format a recipe document as readable YAML."""

import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from harness.core.output_files import SEAL

_WIDTH = 110


class FoldedFlags(str):
    """Flags formatted as one folded scalar."""

    @classmethod
    def from_flags(cls, flags: Iterable[str]) -> FoldedFlags | list[str]:
        flag_list = list(flags)
        # Folding would change the whitespace inside a flag.
        return flag_list if any(re.search(r"\s", flag) for flag in flag_list) else cls(shlex.join(flag_list))


class InlineMapping(dict[str, Any]):
    """A mapping formatted in flow style, on one line."""


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: object) -> bool:
        return True

    def analyze_scalar(self, scalar: str) -> Any:
        analysis = super().analyze_scalar(scalar)
        # PyYAML would quote a whole source file for one tab or trailing space, though a block can contain both.
        if scalar.replace("\n", "").replace("\t", "").isprintable() and re.match(r"\n*[^\s]", scalar):
            analysis.allow_block = True
        return analysis


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    style = (
        "|" if "\n" in text else ">" if isinstance(text, FoldedFlags) and len(text) > _WIDTH - 20 else None
    )
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(text), style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(FoldedFlags, _represent_text)
_Dumper.add_representer(
    InlineMapping, lambda dumper, data: dumper.represent_mapping("tag:yaml.org,2002:map", data, True)
)


def format_recipe(document: Mapping[str, Any], comments: Mapping[str, Iterable[str]] = {}) -> str:
    """Return the text for `write_sealed`. Each comment precedes its key, even if the value is None."""
    parts = [f"# Written by xrepro, which replaces it only while it is unedited ({SEAL}).\n"]
    for key, value in document.items():
        for comment in comments.get(key, ()):
            # A comment may quote a log, and must not be able to end its own line.
            printable = "".join(character if character.isprintable() else " " for character in comment)
            parts.append(f"# {' '.join(printable.split())}\n")
        if value not in (None, "", [], {}):
            width = _WIDTH if isinstance(value, str) else 1000
            parts.append(
                yaml.dump({key: value}, Dumper=_Dumper, sort_keys=False, width=width, allow_unicode=True)
            )
    # After a block that keeps its blank lines, PyYAML ends the document.
    return "".join(part.removesuffix("...\n") if part.endswith("\n...\n") else part for part in parts)
