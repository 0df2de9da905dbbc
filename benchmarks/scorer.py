"""The scorer's speed on one core, against the official scorer's yardstick.

    python benchmarks/scorer.py DATA [--frames 60000]

The official scorer takes about as long for a frame as 150 calls of scikit-image's `find_contours`
on its map, at the boundary's level. That is timed here in the same run. All times are CPU times.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.interpolate import interpn
from scipy.ndimage import gaussian_filter
from skimage.measure import find_contours

from blindfit.flux.shape import read_maps
from blindfit.formats.submission import ShotArrays, write_submission
from blindfit.runtime.parallel import Workers
from blindfit.scoring import score_equilibria
from blindfit.scoring.envelopes import choose_envelope
from blindfit.scoring.request import Request
from blindfit.shots.sources import find_shots, read_truth

CALLS_PER_FRAME = 150
ROUNDS = 7


def best_times(*tasks):
    """Tasks take turns, so that a busy machine slows them alike."""
    times = np.empty((ROUNDS, len(tasks)))
    for index in np.ndindex(times.shape):
        start = time.process_time()
        tasks[index[1]]()
        times[index] = time.process_time() - start
    return times.min(axis=0)


def spoiled(truth, random):
    """A prediction with smooth errors of about 1% of the flux's range, and a little noise."""
    white = random.normal(size=truth.psi.shape)
    error = np.ptp(truth.psi) * (0.2 * gaussian_filter(white, (0, 6, 6)) + 1e-4 * white)
    return ShotArrays((truth.psi + error).astype(np.float32), truth.q95 * 1.02, truth.beta_n * 0.98)


def write(path, predictions):
    with write_submission(path) as writer:
        for prediction in predictions:
            writer.add(*prediction)
    return path


def command_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "blindfit", "score", "--jobs", "1", *arguments]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(shots, envelopes, scratch, fold_frames):
    truths = [read_truth(source) for source in find_shots(shots)]
    machine, random = truths[0].machine, np.random.default_rng(0)
    envelope = choose_envelope(machine, [envelopes])
    predictions = [spoiled(truth, random) for truth in truths]
    maps = machine.flux_sign * np.concatenate([truth.psi for truth in truths])
    starts = read_maps(maps, envelope).boundary[:, 0, ::-1]
    levels = [
        interpn((envelope.z, envelope.r), *pair)[0] for pair in zip(maps, starts, strict=True)
    ]
    file, request = (
        write(scratch / "once.npz", predictions),
        Request([envelopes], workers=Workers(1)),
    )
    contours, arithmetic, reading = best_times(
        lambda: [find_contours(*pair) for pair in zip(maps, levels, strict=True)],
        lambda: score_equilibria(zip(predictions, truths, strict=True), envelope).S,
        lambda: request.score(file, shots).S,
    ) / len(maps)
    repeats = max(1, min(fold_frames // len(maps), 2000 // len(truths)))
    fold = write(scratch / "fold.npz", predictions * repeats)
    whole = min(
        command_seconds(fold, *[shots] * repeats, "--envelope", envelopes) for _ in range(2)
    )
    official = CALLS_PER_FRAME * contours
    cells = [
        f"{1e3 * seconds:.3f} ms, {official / seconds:.0f}×"
        for seconds in (arithmetic, reading, whole / (repeats * len(maps)))
    ]
    cells[-1] += f" ({repeats * len(maps):,} frames)"
    about = [shots.name, f"{len(maps) / len(truths):.1f}", f"{1e3 * official:.1f} ms"]
    print(f"| {' | '.join(about + cells)} |")


def long_shots(shots, folder):
    """The same frames and encoding, in shots as long as the challenge's, which average 221."""
    tables = [pq.read_table(source.location) for source in find_shots(shots)]
    folder.mkdir()
    for number, group in enumerate(np.array_split(range(len(tables)), 3)):
        table = tables[group[0]]
        for index, column in enumerate(table.column_names):
            if column.startswith("efit_") and "grid" not in column:
                values = [value for n in group for value in tables[n][column][0].as_py()]
                values = sorted(values) if column == "efit_times" else values
                table = table.set_column(index, column, pa.array([values]))
        pq.write_table(table, folder / f"{number}.parquet", compression="zstd")
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder of shots/ and envelopes/")
    parser.add_argument("--frames", type=int, default=60_000, help="the command's fold, in frames")
    options = parser.parse_args()
    print("| Shots | Frames a shot | Official | Arithmetic | With reading | Whole command |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        sets = [
            options.data / "shots" / name for name in ("mast", "diii-d-survey", "diii-d-series")
        ]
        for shots in [*sets, long_shots(sets[-1], Path(scratch, "diii-d-series, joined"))]:
            measure(shots, options.data / "envelopes", Path(scratch), options.frames)


if __name__ == "__main__":
    main()
