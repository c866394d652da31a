"""Register, locate or track each row of a list. A second run resumes, and under torchrun the ranks share the list."""

import argparse
from collections import Counter
from pathlib import Path

from usreg.cli.arguments import add_engine_options, add_spacing_option, engine_options
from usreg.cli.report import BAD_INPUT, NOT_TRUSTED, TRUSTED, print_error


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "pairs",
        type=Path,
        metavar="PAIRS.csv",
        help="columns fixed and moving, us and ct, or reference and sequence, with paths relative to the list",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for results.csv and the transforms"
    )
    parser.add_argument("--report", action="store_true", help="also write report.html: counts, errors and pictures")
    add_spacing_option(parser)
    add_engine_options(parser, with_method=True)


def run(args: argparse.Namespace) -> int:
    from usreg.batch import REPORT, RESULTS, ranks, run_batch

    outcomes = run_batch(args.pairs, args.output, args.spacing, engine_options(args), args.report)
    counts = Counter(outcome.status for outcome in outcomes)
    if ranks.is_first():
        for outcome in outcomes:
            if outcome.status != "trusted":
                print_error(f"{args.pairs}, line {outcome.pair.line}: {outcome.status}: {outcome.reason}")
        kept = sum(outcome.resumed for outcome in outcomes)
        summary = f"{counts['trusted']} trusted, {counts['not trusted']} not trusted, {counts['failed']} failed"
        print(summary + (f" ({kept} kept from an earlier run)" if kept else ""))
        print(f"Results: {args.output / RESULTS}")
        if args.report:
            print(f"Report: {args.output / REPORT}")
    return BAD_INPUT if counts["failed"] else NOT_TRUSTED if counts["not trusted"] else TRUSTED
