"""The loop over the pairs: one thread reads the next pair while this one is registered."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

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

_Loaded = tuple[Recordings, str]  # with their fingerprint


def run_batch(list_path: Path, folder: Path, spacing: str, options: dict[str, Any]) -> list[Outcome]:
    """Write a transform for each trusted pair, and results.csv. `options` go to `usreg.register`."""
    pairs = read_pairs(list_path)
    outputs = [folder / name for name in {RESULTS, *(pair.transform_name for pair in pairs)}]
    check_outputs(outputs, [list_path, *(path for pair in pairs for path in pair.paths)])
    _check_weights(options)
    records = Records(folder, options)

    def load(pair: Pair) -> _Loaded:
        recordings = Recordings.read(pair.choice("fixed", spacing), pair.choice("moving", spacing))
        return recordings, records.fingerprint(recordings)

    with ranks.joined():
        mine, outcomes = ranks.share(pairs), []
        loading = _one_ahead(mine, load)
        for pair, loaded in tqdm(loading, total=len(mine), unit="pair", disable=not ranks.is_first()):
            outcomes.append(_register(pair, loaded, records, options))
            _update_transform(outcomes[-1], folder)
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


def _one_ahead(pairs: list[Pair], load: Callable[[Pair], _Loaded]) -> Iterator[tuple[Pair, Future[_Loaded]]]:
    with ThreadPoolExecutor(1) as pool:
        futures = [pool.submit(load, pair) for pair in pairs[:1]]
        for n, pair in enumerate(pairs):
            futures += [pool.submit(load, following) for following in pairs[n + 1 : n + 2]]
            yield pair, futures.pop(0)


def _register(pair: Pair, loaded: Future[_Loaded], records: Records, options: dict[str, Any]) -> Outcome:
    try:
        recordings, fingerprint = loaded.result()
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
