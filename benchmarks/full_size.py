"""Time `submit build`, `submit check` and `score` on simulated folds of the challenge's size.

python benchmarks/full_size.py FOLDER [--fraction 0.1] [--envelope DATA/envelopes]

The folds stay in FOLDER for the next run. At full size they and the submission take about 20 GB.
Memory is the peak of the proportional set size, summed over a command and its workers (Linux).
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

# Each config's machine, shots, and frames in a shot.
FOLDS = {"diii_d_public_test": ("diii-d", 874, 221), "mast_public_test": ("mast", 1206, 57)}


def run(*arguments):
    """Run a command, and return its wall time (s) and peak memory (bytes)."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "blindfit", *map(str, arguments)], stdout=2)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
            process.wait(0.25)
    if process.returncode:
        sys.exit(f"blindfit {arguments[0]} failed.")
    return time.perf_counter() - start, peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fraction", type=float, default=1.0, help="of the real folds' shots")
    parser.add_argument("--envelope", default="truth", help="as for `blindfit score`")
    parser.add_argument("--model", default="physics", help="as for `blindfit submit build`")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    folder, jobs = options.folder / f"fraction-{options.fraction:g}", f"--jobs={options.jobs}"

    configs, shots, frames = [], 0, 0
    for name, (machine, size, length) in FOLDS.items():
        count = max(round(size * options.fraction), 1)
        run("simulate", machine, "-o", folder / name, "--shots", count, "--frames", length, jobs)
        configs.append(f"--config={name}={folder / name}")
        shots, frames = shots + count, frames + count * length

    submission = folder / "submission.zip"
    build = ["submit", "build", *configs, "--model", options.model, jobs]
    score = ["score", *configs, "--envelope", options.envelope, jobs]
    # The first use of a kernel compiles it, which is not what is being timed.
    run(*build, "-o", folder / "first.zip", "--limit=1")
    run(*score, folder / "first.zip", "--limit=1")
    results = {
        "submit build": run(*build, "-o", submission),
        "submit check": run("submit", "check", submission, *configs, jobs),
        "score": run(*score, submission),
    }
    print(f"{shots:,} shots and {frames:,} frames, with {jobs}.\n")
    print("| Command | Time (s) | Per frame (ms) | Peak memory (MB) |\n|---|---|---|---|")
    for command, (seconds, peak) in results.items():
        print(f"| `{command}` | {seconds:.1f} | {1e3 * seconds / frames:.3f} | {peak / 1e6:.0f} |")


if __name__ == "__main__":
    main()
