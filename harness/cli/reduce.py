"""The `reduce` command."""

import gc
import sys
from argparse import Namespace
from pathlib import Path

from harness.analysis.reduce.pipeline import reduce_failure
from harness.analysis.reduce.units import make_file_name
from harness.cli import common
from harness.compilers.languages import detect_language
from harness.core.output_files import Executable, check_output_directory
from harness.reports.reduction import (
    LOCK_NAME,
    RECIPE_NAME,
    TEST_NAME,
    format_reduction,
    render_interestingness_test,
    render_reduction_files,
    serialize_reduction,
)

# Every token is a tracked object, so a collection would traverse the whole unit and free nothing.
_GC_THRESHOLD = 400_000


def run(arguments: Namespace) -> int:
    gc.set_threshold(_GC_THRESHOLD)
    recipe = common.load_requested_recipe(arguments)
    output_directory = Path(arguments.out or f"{common.sanitize_file_name(recipe.name)}-reduced").absolute()
    check_output_directory(
        output_directory, [RECIPE_NAME, LOCK_NAME, TEST_NAME, "result.json"], arguments.force
    )
    with common.open_executor(arguments, [recipe]) as executor:
        trial = common.run_failing_trial(executor, recipe)
        # Report a conflict with the user's files before the search, not after it.
        failed_sources = [result.step.source for result in trial.failed]
        sources = filter(
            None, failed_sources if any(failed_sources) else (unit.step.source for unit in trial.units)
        )
        names = [
            make_file_name(source, language) for source in sources if (language := detect_language(source))
        ]
        check_output_directory(output_directory, names, arguments.force)
        reduction = reduce_failure(
            executor,
            trial,
            arguments.unit,
            arguments.budget,
            allow_download=not arguments.no_download,
        )
    options = ["--runner", arguments.runner] if arguments.runner else []
    if toolchain_path := reduction.document.get("toolchain", {}).get("path"):
        options += ["--allow-path", toolchain_path]
    test = render_interestingness_test(reduction, [sys.executable, "-m", "harness"], options)
    common.save_and_print_result(
        arguments,
        format_reduction(reduction, output_directory),
        serialize_reduction(reduction, output_directory),
        render_reduction_files(reduction) | {TEST_NAME: Executable(test)},
        output_directory,
    )
    return 0
