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

from usreg.batch import ranks
from usreg.batch.folder import claimed
from usreg.batch.outcome import Outcome
from usreg.batch.pairs import Row, read_pairs
from usreg.batch.records import Records
from usreg.batch.table import RESULTS, write_results
from usreg.compute.backend import CPU
from usreg.errors import OUT_OF_MEMORY, InputError, is_out_of_memory
from usreg.files import check_outputs
from usreg.recordings import Recordings
from usreg.registration import ESTIMATORS

WORKERS = 2
_READING = Lock()  # ITK's readers keep their errors in global state


def run_batch(list_path: Path, folder: Path, spacing: str, options: dict[str, Any]) -> list[Outcome]:
    """Write a transform for each trusted pair, and results.csv. `options` go to `usreg.register`."""
    pairs = read_pairs(list_path)
    names = {RESULTS, *(pair.transform_name for pair in pairs)}
    check_outputs((folder / name for name in names), [list_path, *(path for pair in pairs for path in pair.paths)])
    ESTIMATORS[options["method"]](options["weights"], options["filter"], CPU)  # bad weights stop the run, not each pair
    records = Records(folder, options)

    with ranks.joined(), ranks.on_first(claimed(folder, list_path, names)), _workers() as pool:
        mine, outcomes = ranks.share(pairs), []
        finished = pool.map(partial(_register, spacing=spacing, records=records, options=options), mine)
        for outcome in tqdm(finished, total=len(mine), unit="pair", disable=not ranks.is_first()):
            outcomes.append(outcome)
            _update_transform(outcome, folder)
        outcomes = sorted(ranks.gather(outcomes), key=lambda outcome: outcome.pair.line)
        if ranks.is_first():
            write_results(outcomes, folder / RESULTS)
    return outcomes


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


def _register(pair: Row, spacing: str, records: Records, options: dict[str, Any]) -> Outcome:
    try:
        with _READING:
            recordings = Recordings.read(pair.choice("fixed", spacing), pair.choice("moving", spacing))
            row_options = pair.options()
        fingerprint = records.fingerprint(recordings, row_options)
        if earlier := records.load(fingerprint):
            return Outcome(pair, earlier, resumed=True)
        result = recordings.register(**options, **row_options)
    except InputError as error:
        return Outcome(pair, error=str(error))
    except Exception as error:  # reported, and the other pairs go on
        if is_out_of_memory(error):
            return Outcome(pair, error=OUT_OF_MEMORY)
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
