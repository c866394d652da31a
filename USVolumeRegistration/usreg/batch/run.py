"""The loop over the pairs: two are under way at once, so that one is read while the other is registered."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import torch
from tqdm import tqdm

from usreg.backend import CPU
from usreg.batch import ranks
from usreg.batch.outcome import Outcome
from usreg.batch.pairs import Pair, read_pairs
from usreg.batch.records import Records
from usreg.batch.table import RESULTS, write_results
from usreg.errors import InputError
from usreg.files import check_outputs
from usreg.recordings import Recordings
from usreg.weights import load_descriptor

WORKERS = 2
_READING = Lock()  # ITK's readers keep their errors in global state


def run_batch(list_path: Path, folder: Path, spacing: str, options: dict[str, Any]) -> list[Outcome]:
    """Write a transform for each trusted pair, and results.csv. `options` go to `usreg.register`."""
    pairs = read_pairs(list_path)
    outputs = [folder / name for name in {RESULTS, *(pair.transform_name for pair in pairs)}]
    check_outputs(outputs, [list_path, *(path for pair in pairs for path in pair.paths)])
    _check_weights(options)
    records = Records(folder, options)

    with ranks.joined(), _workers() as pool:
        mine, outcomes = ranks.share(pairs), []
        finished = pool.map(partial(_register, spacing=spacing, records=records, options=options), mine)
        for outcome in tqdm(finished, total=len(mine), unit="pair", disable=not ranks.is_first()):
            outcomes.append(outcome)
            _update_transform(outcome, folder)
        outcomes = sorted(ranks.gather(outcomes), key=lambda outcome: outcome.pair.line)
        if ranks.is_first():
            write_results(outcomes, folder / RESULTS)
    return outcomes


def _check_weights(options: dict[str, Any]) -> None:
    """Bad weights stop the run, and do not fail each pair."""
    if options["method"] == "thesis":
        from usreg.thesis.weights import SHIPPED, read

        read(options["weights"] or SHIPPED, options["filter"])
    elif options["method"] == "default":
        load_descriptor(options["weights"], CPU)


@contextmanager
def _workers() -> Iterator[ThreadPoolExecutor]:
    """They share torch's threads out between them: one thread too many makes all the others wait."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(threads // WORKERS, 1))
    pool = ThreadPoolExecutor(WORKERS, initializer=ranks.use_own_gpu)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _register(pair: Pair, spacing: str, records: Records, options: dict[str, Any]) -> Outcome:
    try:
        with _READING:
            recordings = Recordings.read(pair.choice("fixed", spacing), pair.choice("moving", spacing))
        fingerprint = records.fingerprint(recordings)
        if earlier := records.load(fingerprint):
            return Outcome(pair, earlier, resumed=True)
        result = recordings.register(**options)
    except InputError as error:
        return Outcome(pair, error=str(error))
    except Exception as error:  # such as memory running out: reported, and the other pairs go on
        return Outcome(pair, error=f"{type(error).__name__}: {' '.join(str(error).split())}")
    records.save(fingerprint, result)
    return Outcome(pair, result)


def _update_transform(outcome: Outcome, folder: Path) -> None:
    """A pair has a transform file only while its present input and settings give a trusted result."""
    path = folder / outcome.pair.transform_name
    if outcome.result and outcome.result.trusted:
        outcome.result.save(path)
    elif path.is_file():
        path.unlink()
