"""Latency, throughput and accuracy of models as trackers, on one core.

python benchmarks/tracker.py MODEL [MODEL ...] [--shots 30]

The peer is the same step in ONNX Runtime. Accuracy is on unseen simulated discharges.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from blindfit import Equilibria, Tracker, align, load_model
from blindfit.learning.onnx_export import run_onnx
from blindfit.physics.simulator import simulate_shot
from blindfit.runtime.threads import one_thread
from blindfit.scoring import score_equilibria


def timed(steps):
    """The results of an iterator, and the microseconds that each took."""
    results, times, began = [], [], time.perf_counter()
    for result in steps:
        times.append(1e6 * (time.perf_counter() - began))
        # A control loop uses a map and lets it go, so each step finds its memory ready.
        results.append(
            result if isinstance(result, dict) else result._replace(psi=result.psi.copy())
        )
        began = time.perf_counter()
    return results, times


def track(model, shots):
    tracker, pairs, times = Tracker(model, shots[0].machine), [], []
    for shot in shots:
        tracker.reset()
        states, spent = timed(map(tracker.step, list(shot.samples())))
        columns = [
            np.array([getattr(s, k) for s in states]) for k in ("psi", "q95", "beta_n", "status")
        ]
        pairs.append((Equilibria(shot.machine, shot.time, *columns), shot.truth))
        times += spent
    return "{:.0f} µs | {:.0f} µs".format(*np.percentile(times, [50, 99])), score_equilibria(
        pairs
    ).S


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--shots", type=int, default=30)
    arguments = parser.parse_args()
    models = {folder: load_model(folder) for folder in arguments.models}
    machine = next(iter(models.values())).machine
    shots = [simulate_shot(machine, 77, index) for index in range(arguments.shots)]
    inputs = [align(shot) for shot in shots]
    print("| | Median | 99% | ONNX Runtime | Frames/s in batches | S tracked | S in batches |")
    for folder, model in models.items():
        latency, tracked = track(model, shots)
        peer = np.median(timed(run_onnx(str(folder / "model.onnx"), list(shots[0].samples())))[1])
        seconds = sum(timed_call(model, measurements) for measurements in inputs)
        rate = sum(len(shot.time) for shot in shots) / seconds
        whole = score_equilibria((model(m), s.truth) for m, s in zip(inputs, shots, strict=True)).S
        scores = f"{tracked:.4f} | {whole:.4f}"
        print(f"| {folder.name} | {latency} | {peer:.0f} µs | {rate:,.0f} | {scores} |")
    print("| physics fit | {} | | | {:.4f} | |".format(*track(None, shots)))


def timed_call(model, measurements):
    began = time.thread_time()
    model(measurements)
    return time.thread_time() - began


if __name__ == "__main__":
    with one_thread():
        main()
