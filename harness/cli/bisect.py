"""The `bisect` command."""

from argparse import Namespace

from harness.analysis.bisect.commits import bisect_commits
from harness.analysis.bisect.flags import bisect_flags
from harness.analysis.bisect.ordered import MeasuredSearch, OrderedSearch
from harness.analysis.bisect.releases import bisect_compilers, bisect_cuda
from harness.cli import common
from harness.core.output_files import Content
from harness.errors import InvalidInputError
from harness.reports.bisections import format_bisection, serialize_bisection
from harness.reports.trials import render_trial_files


def run(arguments: Namespace) -> int:
    recipe, old, new = common.load_requested_recipe(arguments), arguments.old, arguments.new
    if arguments.measure and arguments.over == "flags":
        raise InvalidInputError(
            "--measure cannot be combined with --over flags.",
            "Use `compare --measure` for two sets of flags.",
        )
    # The recipe's compiler and both neighbours finish configuring sooner together than in two rounds.
    with common.open_executor(arguments, [recipe], min_job_count=3 if recipe.build else 1) as executor:
        search = OrderedSearch(executor, recipe)
        if arguments.measure:
            search = MeasuredSearch(
                executor, recipe, arguments.measure, arguments.repeats, arguments.threshold
            )
        if arguments.over == "flags":
            bisection = bisect_flags(executor, recipe, old, new)
        elif arguments.over == "commit":
            bisection = bisect_commits(search, old, new, arguments.source)
        else:
            bisection = (bisect_cuda if arguments.over == "cuda" else bisect_compilers)(search, old, new)
    files: dict[str, Content] = {}
    for side, probe in (("old", bisection.old), ("new", bisection.new)):
        files |= {f"{side}/{name}": content for name, content in render_trial_files(probe.trial).items()}
    common.save_and_print_result(
        arguments, format_bisection(bisection), serialize_bisection(bisection), files
    )
    return 0
