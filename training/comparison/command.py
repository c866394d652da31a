"""The `compare` command."""

import argparse
from itertools import chain

import numpy as np
from tqdm import tqdm

from usreg.compute.backend import CPU
from usreg.errors import InputError
from usreg.options import FILTERS
from usreg.registration import ESTIMATORS

from ..patients import find_recordings
from ..run_folder import WEIGHTS, RunFolder
from ..storage import write_bytes
from .report import report
from .trials import METHODS, Contest, Trial


def compare_command(args: argparse.Namespace) -> None:
    from usreg.files.table import write_table

    config, held_out = RunFolder(args.folder).finished()
    if config["network"] not in METHODS:
        raise InputError(f"{args.folder}: no weights ship for the {config['network']} network; see its validation.json")
    if not held_out:
        raise InputError(f"{args.folder}: this run held no patient out; train with --data and --held-out")
    filter = next((name for name in FILTERS if name == config["options"].get("filter")), FILTERS[0])
    contest = Contest(args.folder / WEIGHTS, config["network"], filter, args.device)
    ESTIMATORS[METHODS[contest.network][0]](contest.weights, contest.filter, CPU)  # refuses a damaged file

    files = [name for name in held_out if (args.data / name).is_file()]  # where a preset makes each file a patient
    recordings = find_recordings(args.data, files)
    if missing := [name for name in held_out if name not in recordings]:
        raise InputError(f"{args.data}: it lacks the held-out {', '.join(missing)}; give the --data of the run")
    each = -(-args.pairs // len(held_out))
    pending = chain.from_iterable(
        contest.trials(name, recordings[name], each, np.random.default_rng([args.seed, number]))
        for number, name in enumerate(held_out)
    )
    trials = list(tqdm(pending, "registering", each * len(held_out), disable=None, leave=False))
    text = report(trials)
    write_bytes(args.folder / "comparison.md", text.encode())
    write_table(Trial._fields, (trial._asdict() for trial in trials), args.folder / "comparison.csv")
    print(text, end="")
