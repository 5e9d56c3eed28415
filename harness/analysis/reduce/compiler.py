"""Compiles, links and runs candidates in a session that stays open."""

import hashlib
import itertools
import posixpath
import re
import threading
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from harness.analysis.reduce.candidate import CandidateFile, affects_precompiled_header
from harness.analysis.reduce.tokens import render_tokens
from harness.compilers.arguments import flatten_arguments, parse_arguments
from harness.compilers.languages import Language
from harness.execution.session import Session
from harness.execution.trial import StepResult, parse_step
from harness.jobs.model import BUILD_DIRECTORY, BUSYBOX
from harness.runners.templates import format_command_line, quote_argument
from harness.toolchains.tools import build_emulator_prefix

_PREPROCESSED_SUFFIXES = {"c": ".i", "c++": ".ii"}


class CompiledFile(NamedTuple):
    result: StepResult
    output_path: str
    # The index of the first token on each line of the compiled text; None for the lines before the tokens.
    line_starts: Sequence[int | None]


class CandidateCompiler:
    """Thread-safe. Results are cached by the text and flags of each file."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.invocation_count = 0
        self._is_clang = any(
            "clang" in posixpath.basename(argument) for argument in session.tools.drivers.get("c", ())
        )
        self._results: dict[str, tuple[StepResult, str]] = {}
        self._free_slots: list[int] = []
        self._slot_numbers = itertools.count()
        self._output_numbers = itertools.count()
        self._precompiled_headers: dict[tuple[str, ...], str] = {}
        self._precompile_locks: dict[tuple[str, ...], threading.Lock] = {}

    def clear_cache(self) -> None:
        self._results.clear()

    def make_output_path(self, suffix: str = "") -> str:
        return f"{BUILD_DIRECTORY}/candidate-{next(self._output_numbers)}{suffix}"

    def compile_path(
        self,
        language: Language,
        path: str,
        flags: Sequence[str],
        directory: str = ".",
        output: str | None = None,
    ) -> StepResult:
        """Compile `path`, which is relative to `directory` of the work tree."""
        argv = [*flags, *(() if language in ("cuda", "rust") else self.session.tools.compile_flags)]
        if language == "rust":
            argv.append("--error-format=json")
        elif language == "fortran":
            # A module file of an earlier candidate would satisfy `use` after the module is deleted.
            module_directory = self.make_output_path()
            self.session.run_command([BUSYBOX, "mkdir", module_directory])
            argv.append(f"-J{module_directory}")
        elif self._is_clang and language != "cuda":
            argv.append("-fno-crash-diagnostics")
        return self._run_driver(
            language, [*argv, path, *(("-o", output) if output else ())], directory, "compile"
        )

    def compile_file(self, file: CandidateFile, extra_flags: Sequence[str] = ()) -> CompiledFile:
        includes = "".join(f"{line}\n" for line in file.includes)
        header, prelude = (
            (includes, file.prelude) if file.precompiles_includes else ("", includes + file.prelude)
        )
        name, prelude_line_count = file.name, prelude.count("\n")
        text, line_starts = render_tokens(file.tokens, name, first_line=prelude_line_count + 1)
        # -pedantic accepts line markers only in a preprocessed file.
        if not includes and file.language in _PREPROCESSED_SUFFIXES and any(t.is_system for t in file.tokens):
            name = posixpath.splitext(name)[0] + _PREPROCESSED_SUFFIXES[file.language]
        flags = [*flatten_arguments(file.flags), *file.search_flags, *extra_flags]
        if file.language == "rust" and not re.search(r"\bfn\s+main\b", text):
            flags += (
                []
                if any(flag.startswith(("--crate-type", "--test")) for flag in flags)
                else ["--crate-type=lib"]
            )
        key = hashlib.sha256(ascii((name, header, prelude, text, flags)).encode()).hexdigest()
        cached = self._results.get(key)
        if cached is None:
            if header:
                flags = ["-include", self._precompile_header(header, flags), *flags]
            cached = self._results[key] = self._compile_text(file.language, name, prelude + text, flags)
        return CompiledFile(*cached, [*[None] * prelude_line_count, *line_starts])

    def preprocess_file(self, file: CandidateFile, extra_flags: Sequence[str]) -> str:
        path = self.session.write_input(f"preprocessed/{file.name}", file.render_text())
        flags = [*flatten_arguments(file.flags), *extra_flags, "-E", "-P"]
        return self.compile_path(file.language, path, flags).step.stdout

    def link_objects(
        self, language: Language, arguments: Sequence[str], directory: str = "."
    ) -> tuple[StepResult, str]:
        """Return the result of the link and the path of its output."""
        output = self.make_output_path()
        argv = [*arguments, *self.session.tools.link_flags, "-o", output]
        return self._run_driver(language, argv, directory, "link"), output

    def run_program(self, path: str, timeout: float) -> StepResult:
        """Run `path` with the job's arguments and standard input, and kill it after `timeout` seconds."""
        job = self.session.job
        assert job.run is not None
        emulator = build_emulator_prefix(job, self.session.tools)
        # LeakSanitizer does not work under qemu.
        argv = (BUSYBOX, "env", "ASAN_OPTIONS=detect_leaks=0", *emulator, path, *job.run.args)
        stdin = quote_argument(self.session.write_input(f"stdin-{posixpath.basename(path)}", job.run.stdin))
        step = self.session.run_shell_line(
            f"xrepro_enter . && xrepro_exec {format_command_line(argv)} <{stdin}", timeout
        )
        return parse_step(replace(step, phase="run"))

    def _run_driver(
        self, language: Language, arguments: Sequence[str], directory: str, phase: Literal["compile", "link"]
    ) -> StepResult:
        self.invocation_count += 1
        step = self.session.run_command([*self.session.tools.drivers[language], *arguments], directory)
        return parse_step(replace(step, phase=phase))

    def _compile_text(
        self, language: Language, name: str, text: str, flags: Sequence[str]
    ) -> tuple[StepResult, str]:
        try:
            slot = self._free_slots.pop()
        except IndexError:
            slot = next(self._slot_numbers)
        output = self.make_output_path(".o")
        result = self.compile_path(
            language, self.session.write_input(f"{slot}/{name}", text), flags, output=output
        )
        self._free_slots.append(slot)
        return result, output

    def _precompile_header(self, header: str, flags: Sequence[str]) -> str:
        """Return the path to pass to -include. If precompiling fails, so does every compile that uses it."""
        arguments = parse_arguments(flags, "gnu")
        header_flags = flatten_arguments(filter(affects_precompiled_header, arguments))
        key = (header, *header_flags)
        with self._precompile_locks.setdefault(key, threading.Lock()):
            if key not in self._precompiled_headers:
                path = self.make_output_path(".h")
                source = self.session.write_input(posixpath.basename(path), header)
                self.compile_path(
                    "c++", source, [*header_flags, "-w", "-x", "c++-header"], output=f"{path}.gch"
                )
                self._precompiled_headers[key] = path
            return self._precompiled_headers[key]
