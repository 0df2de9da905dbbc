"""Peak memory and throughput of `blindfit train` as the corpus grows.

python benchmarks/training_scale.py SHOTS [--limits 350 1400] [--steps 3000] [--jobs 2]

Make SHOTS with `blindfit simulate diii-d -o SHOTS --shots 1400 --frames 220`. Each run starts with
an empty cache.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

CORPUS_FRAMES = 1_559_340
BATCH = 256


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shots")
    parser.add_argument("--limits", type=int, nargs="+", default=[350, 1400])
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--jobs", type=int, default=2)
    arguments = parser.parse_args()
    for limit in arguments.limits:
        with tempfile.TemporaryDirectory() as scratch:
            model = Path(scratch, "model")
            options = ["--limit", limit, "--steps", arguments.steps, "--jobs", arguments.jobs]
            command = [sys.executable, "-m", "blindfit", "train", arguments.shots, "-o", model]
            process = subprocess.Popen(
                list(map(str, command + options)), env=os.environ | {"BLINDFIT_CACHE": scratch}
            )
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit("Training failed.")
            record = json.loads((model / "model.json").read_bytes())
            cached = sum(file.stat().st_size for file in Path(scratch, "frames").iterdir())
        frames, optimiser = record["data"]["frames"], record["settings"]["optimiser_seconds"]
        rate, rest = BATCH * arguments.steps / optimiser, record["training_seconds"] - optimiser
        print(
            f"{frames:,} frames: peak {usage.ru_maxrss / 1e6:.2f} GB, cache {cached / 1e9:.2f} GB, "
            f"{rest:.0f} s to decode, project and validate, then {rate:,.0f} examples/s; "
            f"{usage.ru_utime + usage.ru_stime:.0f} s of CPU; S {record['validation']['S']:.4f}. "
            f"For {CORPUS_FRAMES:,} frames: {rest * CORPUS_FRAMES / frames / 60:.0f} min, then "
            f"{CORPUS_FRAMES / rate:.0f} s a pass."
        )


if __name__ == "__main__":
    main()
