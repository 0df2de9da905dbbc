"""Wall time of each command and public function, cold and warm, on one shot and on many.

python benchmarks/commands.py [--shots 1000] [--frames 10]

Cold is the very first use: nothing is compiled, and no table is cached.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SEED = 77
PYTHON = {
    "read_shot": "blindfit.read_shot(path)",
    "reconstruct": "blindfit.reconstruct(shot)",
    "plot": "blindfit.plot(shot).savefig(io.BytesIO())",
    "simulate_shot": "blindfit.simulate_shot('diii-d', frames=len(shot.time))",
}
TIMER = """
import io, sys, time, blindfit
path = sys.argv[1]
shot = None if 'read_shot' in {call!r} else blindfit.read_shot(path)
for _ in range(2):
    start = time.perf_counter()
    {call}
    print(time.perf_counter() - start)
"""


def commands(shots, frames):
    config = "--config=diii_d_public_test=shots"
    return {
        "simulate": f"simulate diii-d -o shots --shots {shots} --frames {frames} --seed {SEED}",
        "reconstruct -o .nc": "reconstruct shots -o result.nc",
        "reconstruct -o .npz": "reconstruct shots -o result.npz",
        "score": "score result.npz shots --envelope truth",
        "export --to geqdsk": "export result.nc --to geqdsk -o gfiles",
        "submit build": f"submit build {config} -o entry.zip",
        "submit check": f"submit check entry.zip {config}",
    }


def timed(folder, line, cold):
    with tempfile.TemporaryDirectory() as empty:
        caches = {"NUMBA_CACHE_DIR": empty, "BLINDFIT_CACHE": empty} if cold else {}
        start = time.perf_counter()
        command = [sys.executable, "-m", "blindfit", *line.split()]
        subprocess.run(command, cwd=folder, env=os.environ | caches, check=True, stdout=2)
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=int, default=1000)
    parser.add_argument("--frames", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as top:
        columns = []
        runs = {"cold": 1, "warming": 1, "warm": 1, "many": options.shots}
        for name, shots in runs.items():
            (folder := Path(top, name)).mkdir()
            lines = commands(shots, options.frames)
            times = [timed(folder, line, name == "cold") for line in lines.values()]
            if name != "warming":
                columns.append(times)
        print(
            f"| Command | One shot, cold | One shot | {options.shots:,} shots |\n|---|---|---|---|"
        )
        for name, *times in zip(lines, *columns, strict=True):
            print(f"| `{name}` | {' | '.join(f'{seconds:.1f} s' for seconds in times)} |")

        shot = next(Path(top, "warm", "shots").glob("*.parquet"))
        print("\n| Function | First call in a process | Second |\n|---|---|---|")
        for name, call in PYTHON.items():
            script = [sys.executable, "-c", TIMER.format(call=call), shot]
            first, second = map(float, subprocess.check_output(script).split())
            print(f"| `{name}` | {1e3 * first:.0f} ms | {1e3 * second:.0f} ms |")


if __name__ == "__main__":
    main()
