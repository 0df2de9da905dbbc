"""A model of simulated shots alone, the physics fit and their blend, on labelled real shots.

python benchmarks/zero_shot.py MODEL SHOTS [SHOTS ...]

Make MODEL with `blindfit train --simulate MACHINE -o MODEL`. Each SHOTS is scored by itself.
"Within 2σ" is the share of errors in ψ, q95 and βN that lie within two standard deviations.
"""

import argparse

import numpy as np

from blindfit import Status, align, find_shots, load_model, read_shot
from blindfit.learning.blend import blend
from blindfit.physics.fit import fit
from blindfit.scoring import score_equilibria
from blindfit.scoring.bootstrap import paired_difference

COLUMNS = (
    "S",
    "Less the fit",
    "R²ψ",
    "R² q95",
    "R² βN",
    "D",
    "Consistency",
    "Within 2σ",
    "Unfamiliar",
)


def coverage(answers, shots, name):
    inside = [
        abs(getattr(answer, name) - getattr(shot.truth, name)) < 2 * answer.details[f"{name}_std"]
        for answer, shot in zip(answers, shots, strict=True)
    ]
    return f"{np.concatenate(inside).mean():.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=load_model)
    parser.add_argument("shots", nargs="+")
    arguments = parser.parse_args()
    for location in arguments.shots:
        shots = [read_shot(source) for source in find_shots(location)]
        inputs = [align(shot) for shot in shots]
        answers = {
            "physics fit": list(map(fit, inputs)),
            "network": list(map(arguments.model, inputs)),
        }
        answers["blend"] = list(map(blend, answers["network"], answers["physics fit"]))
        scores = {
            name: score_equilibria(zip(found, [shot.truth for shot in shots], strict=True))
            for name, found in answers.items()
        }
        print(f"\n{location}\n| | " + " | ".join(COLUMNS) + " |")
        for name, score in scores.items():
            terms = (score.r2_psi, *score.r2_each.values(), score.dlcfs, score.consistency)
            status = np.concatenate([answer.status for answer in answers[name]])
            cells = [
                name,
                f"{score.S:.3f}",
                "{1:+.3f} to {2:+.3f}".format(*paired_difference(score, scores["physics fit"])),
                *(f"{term:.3f}" for term in terms),
                ", ".join(coverage(answers[name], shots, k) for k in ("psi", "q95", "beta_n")),
                f"{np.mean(status & Status.UNFAMILIAR > 0):.0%}",
            ]
            print("| " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
