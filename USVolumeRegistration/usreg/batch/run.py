"""The loop over the rows: two are under way at once, so that one is read while the other is registered."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import torch
from tqdm import tqdm

from usreg.batch import ranks
from usreg.batch.folder import claimed
from usreg.batch.jobs import JOBS
from usreg.batch.outcome import Outcome
from usreg.batch.pairs import Row, read_pairs
from usreg.batch.records import Records
from usreg.batch.report import REPORT, set_aside_report, write_report
from usreg.batch.table import RESULTS, write_results
from usreg.compute.backend import CPU
from usreg.errors import OUT_OF_MEMORY, InputError, is_out_of_memory
from usreg.files import check_outputs
from usreg.registration import ESTIMATORS
from usreg.reports.study import as_data_url

WORKERS = 2
_FILES = Lock()  # ITK's readers and writers keep their errors in global state


def run_batch(list_path: Path, folder: Path, spacing: str, options: dict[str, Any], report: bool) -> list[Outcome]:
    """Write each row's files, results.csv, and with `report` the study's page. `options` go to `usreg.register`."""
    pairs = read_pairs(list_path)
    names = {RESULTS, *([REPORT] if report else []), *(name for pair in pairs for name in _names(pair))}
    check_outputs((folder / name for name in names), [list_path, *(path for pair in pairs for path in pair.paths)])
    ESTIMATORS[options["method"]](options["weights"], options["filter"], CPU)  # bad weights stop the run, not each pair
    records = Records(folder, options)

    with ranks.joined(), ranks.on_first(claimed(folder, list_path, names)), _workers() as pool:
        mine, outcomes = ranks.share(pairs), []
        finished = pool.map(
            partial(_do, folder=folder, spacing=spacing, records=records, options=options, report=report), mine
        )
        for outcome in tqdm(finished, total=len(mine), unit="row", disable=not ranks.is_first()):
            outcomes.append(outcome)
            _remove_stale(outcome, folder)
        outcomes = sorted(ranks.gather(outcomes), key=lambda outcome: outcome.pair.line)
        if ranks.is_first():
            if not report:
                set_aside_report(folder)
            write_results(outcomes, folder / RESULTS)
            if report:
                write_report(outcomes, list_path.name, folder)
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


def _do(pair: Row, folder: Path, spacing: str, records: Records, options: dict[str, Any], report: bool) -> Outcome:
    try:
        pair.check()
        with _FILES:
            job, landmarks = JOBS[pair.task](pair, spacing, options), pair.landmarks()
        fingerprint = records.fingerprint([pair.task, *job.inputs()])
        if not (results := (earlier := records.load(fingerprint))):
            records.save(fingerprint, results := job.run())
        with _FILES:
            files = job.write(results, folder)
    except Exception as error:  # reported, and the other rows go on
        return Outcome(pair, error=_in_words(error))
    outcome = replace(job.sum_up(results), files=files, landmarks=landmarks, resumed=bool(earlier))
    try:
        for picture in job.pictures(results) if report else ():
            outcome.pictures.append(as_data_url(picture))
    except Exception as error:  # it must not cost the result
        return replace(outcome, no_picture=_in_words(error))
    return outcome


def _in_words(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    return OUT_OF_MEMORY if is_out_of_memory(error) else f"{type(error).__name__}: {' '.join(str(error).split())}"


def _names(pair: Row) -> list[str]:
    return [pair.stem + ending for ending in JOBS[pair.task].ENDINGS]


def _remove_stale(outcome: Outcome, folder: Path) -> None:
    """A row has only the files that its present input and settings give."""
    for name in _names(outcome.pair):
        if name not in outcome.files and (folder / name).is_file():
            (folder / name).unlink()
