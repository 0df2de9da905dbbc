"""The physics fit's accuracy, speed and error bars, and what it loses with each sensor or idea.

python benchmarks/fit.py DATA [accuracy] [coverage] [sensors] [ablations] [errors]
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.distance import directed_hausdorff

import blindfit
from blindfit.flux.geometry import describe
from blindfit.physics.fit import PRIORS, fit
from blindfit.physics.fit.priors import Belief
from blindfit.physics.simulator import simulate_shot
from blindfit.runtime.threads import one_thread
from blindfit.scoring import score_equilibria
from blindfit.scoring.envelopes import choose_envelope

SETS = ("mast", "diii-d-survey", "diii-d-series")
INTERVAL = 1.645  # standard deviations that hold 90%
SEED = 2027  # no constant of the fit was chosen on these simulated shots


class Fold:
    def __init__(self, name, shots, data):
        self.name, self.shots = name, shots
        self.envelope = choose_envelope(shots[0].machine, [data / "envelopes"])

    def run(self, change=lambda shot: shot, priors=PRIORS):
        """The results, their score, and the processor time (ms) per frame."""
        inputs = [blindfit.align(change(shot)) for shot in self.shots]
        fit(inputs[0], priors)
        start = time.process_time()
        results = [fit(measurements, priors) for measurements in inputs]
        spent = 1e3 * (time.process_time() - start) / sum(len(r.time) for r in results)
        pairs = [(result, shot.truth) for result, shot in zip(results, self.shots, strict=True)]
        return results, score_equilibria(pairs, self.envelope), spent

    def intervals(self, results):
        """For q95 and βN: the 90% interval's coverage, and the median relative deviation."""
        found = []
        for name in ("q95", "beta_n"):
            value = np.concatenate([getattr(result, name) for result in results])
            std = np.concatenate([result.details[f"{name}_std"] for result in results])
            true = np.concatenate([getattr(shot.truth, name) for shot in self.shots])
            found.append((np.mean(np.abs(value - true) <= INTERVAL * std), np.median(std / value)))
        return found


def real(data, name):
    sources = blindfit.find_shots([str(data / "shots" / name)])
    return Fold(name, [blindfit.read_shot(source) for source in sources], data)


def table(header, rows):
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def summary(fold):
    results, score, spent = fold.run()
    (q95, _), (beta_n, _) = fold.intervals(results)
    flagged = np.concatenate([result.status for result in results]) != 0
    terms = (score.S, score.r2_psi, score.r2_qb, score.dlcfs, score.consistency)
    shares = (f"{share:.0%}" for share in (q95, beta_n))
    size = f"{len(results)}, {flagged.size:,}"
    numbers = (f"{term:.4f}" for term in terms)
    return fold.name, size, *numbers, *shares, f"{flagged.mean():.1%}", f"{spent:.1f}"


SUMMARY = ("Set", "Shots, frames", "S", "R²ψ", "R²qb", "D", "Consistency")
SUMMARY += ("q95 covered", "βN covered", "Flagged", "ms a frame")


def accuracy(data):
    table(SUMMARY, (summary(real(data, name)) for name in SETS))


def coverage(data):
    def simulated(name):
        shots = [simulate_shot(name, SEED, index, frames=30) for index in range(200)]
        return Fold(f"simulated {name}", shots, data)

    table(SUMMARY, (summary(simulated(name)) for name in ("diii-d", "mast")))


def keeping(share):
    """Lose a random part of every system's channels."""

    def change(shot):
        rng, systems = np.random.default_rng(0), []
        for system in shot.thomson:
            lost = rng.permutation(system.r.size) >= share * system.r.size
            systems.append(replace(system, te=np.where(lost, np.nan, system.te)))
        return replace(shot, thomson=tuple(systems))

    return change


def without(name):
    return lambda shot: replace(shot, thomson=tuple(s for s in shot.thomson if s.name != name))


def unmeasured(name):
    def change(shot):
        circuits = tuple(
            circuit.model_copy(update={"measured": circuit.name != name})
            for circuit in shot.machine.circuits
        )
        return replace(shot, machine=shot.machine.model_copy(update={"circuits": circuits}))

    return change


def sensors(data):
    def row(fold, loss, change):
        results, score, _ = fold.run(change)
        boundary = np.concatenate([result.details["boundary_std"] for result in results])
        bars = (f"{size:.1%} ({held:.0%})" for held, size in fold.intervals(results))
        terms = (f"{term:.3f}" for term in (score.S, score.r2_psi, score.dlcfs))
        return fold.name, loss, *terms, *bars, f"{100 * np.nanmean(boundary):.1f}"

    thomson = {
        "nothing": keeping(1),
        "half the channels": keeping(0.5),
        "80% of the channels": keeping(0.2),
        "all Thomson": keeping(0),
    }
    systems = {f"the {name} system": without(name) for name in ("edge", "core")}
    cases = {
        "diii-d-survey": thomson | systems | {n: unmeasured(n) for n in ("F3B", "F7A", "ECOILA")},
        "mast": thomson | {name: unmeasured(name) for name in ("P6L", "P4U", "SOL")},
    }
    folds = [real(data, name) for name in cases]
    header = ("Set", "Lost", "S", "R²ψ", "D", "σ q95 (covered)", "σ βN (covered)", "σ boundary, cm")
    table(header, (row(f, *case) for f in folds for case in cases[f.name].items()))


def ablations(data):
    beliefs, errors, placement = PRIORS
    none = Belief(0.0, 1e-3, 1.0)
    cases = {
        "nothing": PRIORS,
        "eddy currents": PRIORS._replace(beliefs=beliefs._replace(eddy_gain=none)),
        "coil errors": PRIORS._replace(beliefs=beliefs._replace(coil_gain=none)),
        "current diffusion": PRIORS._replace(errors=errors._replace(skin_exponent=0.0)),
        "the other frames": PRIORS._replace(errors=errors._replace(independence=1.0)),
        "displaced plasmas": PRIORS._replace(
            placement=placement._replace(handicap_below=np.inf, handicap_above=np.inf)
        ),
    }
    folds = [real(data, name) for name in SETS]

    def row(name, priors):
        scores = (fold.run(priors=priors)[1] for fold in folds)
        return name, *(f"{score.S:.3f}, {score.dlcfs:.3f}" for score in scores)

    table(("Left out", *(f"{name}: S, D" for name in SETS)), (row(*case) for case in cases.items()))


def errors(data):
    """How much of the boundary's error is position, how much size, and how much shape."""

    def distances(found, true):
        def apart(a):
            return max(directed_hausdorff(a, true)[0], directed_hausdorff(true, a)[0])

        middle, true_middle = ((a.max(axis=0) + a.min(axis=0)) / 2 for a in (found, true))
        stretch = np.ptp(true, axis=0) / np.ptp(found, axis=0)
        centred = found - middle
        return apart(found), apart(centred + true_middle), apart(centred * stretch + true_middle)

    def outlines(geometry):
        return np.stack([geometry["r_boundary"], geometry["z_boundary"]], axis=-1)

    def row(fold):
        found = [
            distances(*pair)
            for result, shot in zip(fold.run()[0], fold.shots, strict=True)
            for pair in zip(
                outlines(result.details),
                outlines(describe(shot.machine, shot.truth.psi)),
                strict=True,
            )
        ]
        return fold.name, *(f"{100 * distance:.1f}" for distance in np.mean(found, axis=0))

    header = ("Set", "Boundary error, cm", "With the true centre", "And the true width and height")
    table(header, (row(real(data, name)) for name in SETS))


def main():
    parts = {part.__name__: part for part in (accuracy, coverage, sensors, ablations, errors)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of real shots and envelopes")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    options = parser.parse_args()
    with one_thread():
        for name in options.parts or parts:
            parts[name](options.data)


if __name__ == "__main__":
    main()
