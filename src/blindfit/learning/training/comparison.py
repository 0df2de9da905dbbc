"""Recipes, finished models and the physics fit, scored on the same held-out shots."""

import os
import statistics
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from blindfit.flux.envelope import Envelope
from blindfit.learning.blend import Blended
from blindfit.learning.model import Model
from blindfit.learning.store import RECORD, load_model
from blindfit.learning.training.corpus import gather, identity, shuffled
from blindfit.learning.training.plan import Plan, say
from blindfit.machine import Machine
from blindfit.runtime.errors import InputError
from blindfit.runtime.files import sha256_of
from blindfit.runtime.parallel import Workers, map_shots
from blindfit.scoring import Score, Tally, envelope_from_truths, tally_shot
from blindfit.scoring.score import with_one_sign
from blindfit.shots.align import align
from blindfit.shots.measurements import Reconstructor
from blindfit.shots.sources import ShotSource, read_machine, read_shot, read_truth
from blindfit.shots.truth import Truth

TEST_SHARE = 0.2


@dataclass(frozen=True)
class Fold:
    training: list[ShotSource]
    test: list[ShotSource]


@dataclass(frozen=True)
class Entry:
    """`seconds` is the mean time to train one fold's model, and `pace` the CPU time of a frame."""

    name: str
    score: Score
    seconds: float | None
    pace: float


@dataclass
class Comparison:
    entries: list[Entry] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def split(
    shots: Sequence[ShotSource],
    seed: int = 0,
    folds: int | None = None,
    test: Sequence[ShotSource] = (),
    also: Sequence[ShotSource] = (),
) -> list[Fold]:
    """Test on `test`, on each of `folds` parts of `shots` in turn, or else on a fifth of them.

    The other shots and `also` are for training, less those that the fold tests on, and copies.
    """
    order = shuffled(shots, seed)
    if test and folds:
        raise InputError("--test and --folds each choose the test shots. Give one of them.")
    if folds and folds > len(order):
        raise InputError(f"{len(order)} shots cannot make {folds} folds. Give fewer folds.")
    if test:
        parts = [shuffled(test, seed)]
    elif folds:
        parts = [order[n::folds] for n in range(folds)]
    else:
        parts = [order[: max(1, round(TEST_SHARE * len(order)))]]
    content, result = _contents([*order, *also, *test]), []
    for part in parts:
        tested = {content[shot] for shot in part}
        result.append(Fold([s for s in (*order, *also) if content[s] not in tested], part))
    return result


def _contents(shots: Sequence[ShotSource]) -> dict[ShotSource, tuple[str, int | None]]:
    """What a shot shares with its copies. Only files that have another's size need be read."""
    places = {shot: identity(shot) for shot in shots}
    files = {Path(place) for place, _ in places.values()}
    sizes = {file: file.stat().st_size for file in files if os.access(file, os.R_OK)}
    counts = Counter(sizes.values())
    hashes = {str(f): sha256_of(f) for f, size in sizes.items() if counts[size] > 1 and f.is_file()}
    return {shot: (hashes.get(place, place), row) for shot, (place, row) in places.items()}


def refuse_leak(folder: Path, folds: Sequence[Fold]) -> None:
    """A finished model may not be tested on a shot that it was trained or validated on."""
    if not (folder / RECORD).is_file():
        return
    learned = {name for names in load_model(folder).record["split"].values() for name in names}
    if seen := [source for fold in folds for source in fold.test if source.name in learned]:
        raise InputError(
            f"{folder}: it was trained or validated on {len(seen)} of the test shots, such as "
            f"{seen[0]}, so its score would flatter it. Choose other test shots with --test."
        )


def compare(
    folds: Sequence[Fold],
    recipes: Sequence[str],
    finished: Mapping[str, Reconstructor],
    plan: Plan | None = None,
    machine: Machine | None = None,
    workers: Workers | None = None,
) -> Comparison:
    """Every recipe gets the same shots and the same `plan`, which leaves out their decoding."""
    plan, result = plan or Plan(), Comparison()
    tests = [(source, n) for n, fold in enumerate(folds) for source in fold.test]
    envelope = envelope_from_truths(_truths(tests, machine, workers, result.failures))
    models: dict[str, list[Reconstructor]] = {name: [] for name in recipes}
    seconds = dict.fromkeys(recipes, 0.0)
    for fold in folds if recipes else ():
        from blindfit.learning.training.run import train_on

        corpus = gather(fold.training, machine, workers, Plan(seed=plan.seed))
        result.failures += corpus.failures
        trained: dict[str, Model] = {}
        for name in recipes:
            recipe = "default" if name == "blended" else name
            if recipe not in trained:
                say(f"Training {recipe}.")
                trained[recipe] = train_on(corpus, recipe, replace(plan, started=time.monotonic()))
            model = trained[recipe]
            models[name].append(model if recipe == name else Blended(model.machine, model.arrays))
            seconds[name] += model.record["training_seconds"] / len(folds)
    models |= {name: [model] * len(folds) for name, model in finished.items()}
    for name, per_fold in models.items():
        try:
            score, pace = _score(per_fold, tests, envelope, machine, workers)
        except InputError as error:
            result.failures.append(f"{name}: {error}")
        else:
            result.entries.append(Entry(name, score, seconds.get(name), pace))
    result.entries.sort(key=lambda entry: -entry.score.S)
    result.failures = list(dict.fromkeys(result.failures))
    return result


def _truths(
    tests: list[tuple[ShotSource, int]],
    machine: Machine | None,
    workers: Workers | None,
    failures: list[str],
) -> Iterator[Truth]:
    """The labels of the test shots. One that cannot be read moves from `tests` to `failures`."""
    for outcome in map_shots(partial(_read_labels, machine), tests, workers, "Reading labels"):
        if outcome.error is None:
            yield outcome.value
        else:
            failures.append(str(outcome.error))
            tests.remove(outcome.item)
    if not tests:
        raise InputError(f"no test shot could be read. The first fault: {failures[0]}")


def _read_labels(machine: Machine | None, test: tuple[ShotSource, int]) -> Truth:
    """The inputs are read too, so that a shot with faulty ones fails here and not in each model."""
    return read_shot(test[0], machine).truth or read_truth(test[0], machine)


def _score(
    models: Sequence[Reconstructor],
    tests: Sequence[tuple[ShotSource, int]],
    envelope: Envelope,
    machine: Machine | None,
    workers: Workers | None,
) -> tuple[Score, float]:
    paces = []

    def tally(indices: Iterable[int], sign: int | None) -> Iterator[Tally]:
        task = partial(_tally, models, envelope, machine, sign)
        for outcome in map_shots(task, [tests[n] for n in indices], workers, "Scoring"):
            if outcome.error is not None:
                raise InputError(str(outcome.error))
            paces.append(outcome.value[1])
            yield outcome.value[0]

    tallies = with_one_sign(list(tally(range(len(tests)), None)), tally)
    name = read_machine(tests[0][0], machine).name
    return Score(tallies, name, envelope.origin), statistics.median_low(paces)


def _tally(
    models: Sequence[Reconstructor],
    envelope: Envelope,
    machine: Machine | None,
    sign: int | None,
    test: tuple[ShotSource, int],
) -> tuple[Tally, float]:
    source, fold = test
    measurements = align(read_shot(source, machine, labels=False))
    began = time.thread_time()
    answer = models[fold](measurements)
    pace = (time.thread_time() - began) / len(measurements.time)
    truth = read_truth(source, machine)
    return tally_shot(answer, truth, envelope, name=source.name, sign=sign, ssim=True), pace
