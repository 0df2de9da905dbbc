"""Throughput on two jobs over that on one, for whole commands, start-up included.

python benchmarks/cores.py [--shots 40]

The last column is what the machine itself allows: two separate one-job commands run at once.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed(*commands):
    start = time.perf_counter()
    processes = [
        subprocess.Popen([sys.executable, "-m", "blindfit", *map(str, command)])
        for command in commands
    ]
    if {process.wait() for process in processes} != {0}:
        sys.exit("A command failed.")
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, default=40)
    shots = parser.parse_args().shots
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def simulate(name, jobs, count=shots):
            return ["simulate", "diii-d", "-o", folder / name, "--shots", count, "--jobs", jobs]

        def reconstruct(name, jobs, source="one"):
            return ["reconstruct", folder / source, "-o", folder / f"{name}.npz", "--jobs", jobs]

        timed(simulate("first", 1, count=1))
        timed(reconstruct("first", 1, source="first"))
        print(
            "| Command | 1 job (s) | 2 jobs (s) | Speed-up | Machine's limit |\n" + "|---" * 5 + "|"
        )
        for command in (simulate, reconstruct):
            one, two = timed(command("one", 1)), timed(command("two", 2))
            limit = 2 * one / timed(command("left", 1), command("right", 1))
            print(
                f"| `{command.__name__}` | {one:.1f} | {two:.1f} | {one / two:.2f} | {limit:.2f} |"
            )


if __name__ == "__main__":
    main()
