"""Runs one command, and maps its result or exception to an exit code."""

import gc
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from typing import NoReturn
lazy import traceback

from harness.cache.limit import get_size_limit
from harness.cli import console
from harness.cli.parser import parse_arguments
from harness.cli.recording_input import resolve_recording_argument
from harness.core import progress
from harness.core.redaction import register_secrets
from harness.errors import EXIT_CODES, UnavailableError, XreproError, describe_os_error
lazy from harness.cache.eviction import enforce_size_limit
lazy from harness.cache.store import close_stores, list_open_stores
lazy from harness.reports.trials import format_json
lazy from harness.runners.worker import stop_all_workers

VERDICTS_BY_EXIT_CODE = {code: verdict for verdict, code in EXIT_CODES.items()}
INTERRUPTED = 130
# `git bisect run` takes any lower exit code as a verdict on the commit.
GIT_BISECT_ABORT = 128
_GC_THRESHOLD = 50_000
_SWITCH_INTERVAL_SECONDS = 0.0005


def main(argv: list[str]) -> int:
    listener = progress.listener = console.ConsoleListener()
    is_git_bisect = any(argument.lower() in ("git-bisect", "--exit-mode=git-bisect") for argument in argv)
    register_secrets(argv)
    try:
        try:
            arguments = parse_arguments(argv)
            # An invalid limit is reported now, because errors during eviction are not.
            # `record` runs the user's build regardless.
            if arguments.command != "record":
                get_size_limit()
            resolve_recording_argument(arguments)
            exit_code: int = import_module(f"harness.cli.{arguments.command.replace('-', '_')}").run(
                arguments
            )
            sys.stdout.flush()
        finally:
            listener.close()
    except KeyboardInterrupt:
        _print_error("Interrupted.")
        return INTERRUPTED
    except BrokenPipeError:
        return GIT_BISECT_ABORT + signal.SIGPIPE
    except (XreproError, OSError) as exception:
        error = (
            exception
            if isinstance(exception, XreproError)
            else UnavailableError(describe_os_error(exception))
        )
        _print_error(f"error: {error}")
        if (verdict := VERDICTS_BY_EXIT_CODE.get(error.exit_code)) and "--json" in argv:
            with suppress(OSError):
                console.print_json(format_json({"verdict": verdict, "reason": str(error)}))
        return GIT_BISECT_ABORT if is_git_bisect else error.exit_code
    except Exception:
        _print_error(traceback.format_exc(), "This is an internal error in xrepro, not a verdict.")
        return GIT_BISECT_ABORT if is_git_bisect else 1
    return exit_code


def _print_error(*lines: str) -> None:
    with suppress(OSError):
        console.print_lines(lines, sys.stderr)


def _prepare_standard_streams() -> None:
    """Attach the null device to each closed stream, so that no file opened later receives its descriptor."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            null_descriptor = os.open(os.devnull, os.O_RDWR)
            if null_descriptor != descriptor:
                os.dup2(null_descriptor, descriptor)
                os.close(null_descriptor)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r"))
        if descriptor:
            getattr(sys, name).reconfigure(encoding="utf-8", errors="replace")


def _release_resources(should_evict: bool) -> None:
    """A module that was never imported holds no resources. Only a run that added entries checks the cache size."""
    if "harness.runners.worker" in sys.modules:
        stop_all_workers()
    if "harness.cache.store" in sys.modules:
        # The command's exit code stands, whatever happens to the eviction.
        with suppress(OSError, XreproError, KeyboardInterrupt):
            for store in list_open_stores():
                if should_evict and store.has_new_entries and (limit_bytes := get_size_limit()) is not None:
                    enforce_size_limit(store, limit_bytes)
        close_stores()


def run_cli(argv: list[str] | None = None) -> NoReturn:
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) == signal.SIG_DFL:
            signal.signal(signal_number, signal.default_int_handler)
    _prepare_standard_streams()
    # The imports alone would start dozens of collections that free nothing.
    gc.set_threshold(_GC_THRESHOLD)
    # A thread that drives a compiler needs the GIL after each system call, while another may be parsing.
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    exit_code = main(sys.argv[1:] if argv is None else argv)
    with suppress(OSError):
        sys.stdout.flush()
    _release_resources(should_evict=exit_code != INTERRUPTED)
    # A normal exit would deallocate every object, and wait for downloads that are no longer needed.
    os._exit(exit_code)
