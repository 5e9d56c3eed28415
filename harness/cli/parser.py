"""Parses a command line with the options of its command."""

import argparse
import re
from typing import NoReturn
lazy from importlib.metadata import version

from harness.cli.options import COMMANDS
from harness.errors import InvalidInputError


class _RaisingParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InvalidInputError(f"{self.prog}: {message}", f"See: {self.prog} --help")


def parse_arguments(argv: list[str]) -> argparse.Namespace:
    name = argv[0] if argv else "--help"
    if name not in COMMANDS:
        main_parser = _RaisingParser(
            prog="xrepro", description="Rerun the failing unit of a cross build on its exact toolchain."
        )
        if name == "--version":
            main_parser.add_argument("--version", action="version", version=f"xrepro {version('xrepro')}")
        subparsers = main_parser.add_subparsers(metavar="COMMAND")
        for command_name, command in COMMANDS.items():
            subparsers.add_parser(command_name, help=command.summary)
        main_parser.parse_args([name])
        main_parser.error(f"'{name}' is not a command")
    parser = _RaisingParser(prog=f"xrepro {name}", description=COMMANDS[name].summary, allow_abbrev=False)
    for option in COMMANDS[name].options:
        parser.add_argument(option.name, help=option.help, **option.settings)
    parser.set_defaults(command=name)
    arguments = parser.parse_args(_attach_flag_values(argv[1:]))
    given_names = {argument.partition("=")[0] for argument in argv}
    for constraint in COMMANDS[name].constraints:
        for option_name in constraint.option_names.split():
            if option_name in given_names and constraint.is_violated(arguments):
                parser.error(f"{option_name} has no effect {constraint.condition}")
    return arguments


def _attach_flag_values(argv: list[str]) -> list[str]:
    """Rewrite `--old -O0` as `--old=-O0`, since argparse would parse the value as an option."""
    joined: list[str] = []
    for argument in argv:
        if joined and joined[-1] in ("--old", "--new") and "--" not in joined and re.match(r"-\w", argument):
            joined[-1] += f"={argument}"
        else:
            joined.append(argument)
    return joined
