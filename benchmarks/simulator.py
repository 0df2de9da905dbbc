"""The simulator's speed, and its DIII-D shots against the challenge corpus's statistics.

    python benchmarks/simulator.py [DATA] [--picture docs/images/simulated-shapes.png]

Speeds are labelled frames per second of processor time for the whole `blindfit simulate` command,
start-up and writing included. DATA's `shots/diii-d-survey` gives the real shapes for the picture.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from blindfit.flux.shape import SCALARS, read_maps
from blindfit.scoring import envelope_from_truths
from blindfit.shots.sources import find_shots, read_frame_times, read_truth

REACTOR = str(Path(__file__).parents[1] / "examples" / "reactor" / "reactor.toml")
CASES = (("diii-d", 100, None), ("diii-d", 100, 30), ("mast", 100, None), (REACTOR, 30, None))
CORPUS_SPREAD = (0.040, 0.040, 0.099, 0.245, 0.221, 1.30, 0.254)
CORPUS_PERCENTILES = {"q95": (2.91, 4.95, 11.76), "beta_n": (0.08, 1.21, 3.31)}


def simulate(folder, machine, shots, frames):
    """Run the command on one core, and return its processor time."""
    command = [sys.executable, "-m", "blindfit", "simulate", machine, "-o", folder, "--jobs", 1]
    command += ["--shots", shots, *(["--frames", frames] if frames else [])]
    before = os.times()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    after = os.times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


def shapes_of(truths):
    envelope = envelope_from_truths(truths)
    return [read_maps(truth.psi, envelope, truth.machine.flux_sign) for truth in truths]


def print_spread(truths, shapes):
    spread = np.nanstd(np.concatenate([each.scalars for each in shapes]), axis=0)
    print("\n| Standard deviation | Simulated | Corpus | Ratio |\n|---|---|---|---|")
    for name, ours, theirs in zip(SCALARS, spread, CORPUS_SPREAD, strict=True):
        print(f"| {name} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} |")
    print("\n| Percentiles 1, 50, 99 | Simulated | Corpus |\n|---|---|---|")
    for name, theirs in CORPUS_PERCENTILES.items():
        ours = np.percentile(np.concatenate([getattr(t, name) for t in truths]), [1, 50, 99])
        print(f"| {name} | {', '.join(f'{x:.2f}' for x in ours)} | {', '.join(map(str, theirs))} |")


def draw(path, wall, real, simulated):
    figure = Figure(figsize=(6.4, 5.2), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    titles = ("Real (EFIT)", "Simulated")
    for axes, shapes, title, colour in zip(
        panels, (real, simulated), titles, ("C0", "C1"), strict=True
    ):
        for shot in shapes:
            axes.plot(*shot.boundary[len(shot.boundary) // 2].T, colour, linewidth=0.6, alpha=0.6)
        axes.fill(wall.r, wall.z, fill=False, linewidth=1.2)
        axes.set(
            title=f"{title}, {len(shapes)} shots", xlabel="R (m)", aspect="equal", xlim=(0.9, 2.45)
        )
    panels[0].set_ylabel("Z (m)")
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--picture", type=Path)
    arguments = parser.parse_args()
    if arguments.picture and not arguments.data:
        parser.error("--picture needs DATA")

    print(
        "| Machine | Shots | Frames a shot | Frames a second | MB a shot |\n|---|---|---|---|---|"
    )
    for case in CASES:
        machine, shots, _ = case
        with tempfile.TemporaryDirectory() as folder:
            simulate(Path(folder) / "warm", machine, 1, 2)
            seconds = simulate(Path(folder) / "shots", *case)
            sources = find_shots(Path(folder) / "shots")
            frames = sum(len(read_frame_times(source)) for source in sources)
            size = sum(Path(source.location).stat().st_size for source in sources) / shots / 1e6
            cells = Path(machine).stem, shots, round(frames / shots), round(frames / seconds)
            print("| {} | {} | {} | {:,} |".format(*cells), f"{size:.1f} |")
            if case == CASES[0]:
                truths = [read_truth(source) for source in sources]
    shapes = shapes_of(truths)
    print_spread(truths, shapes)
    if arguments.picture:
        real = [read_truth(s) for s in find_shots(arguments.data / "shots" / "diii-d-survey")]
        draw(arguments.picture, truths[0].machine.wall, shapes_of(real), shapes[: len(real)])


if __name__ == "__main__":
    main()
