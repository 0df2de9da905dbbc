"""What a bundle's scoring program does in Codabench's container."""

import json
import sys
from pathlib import Path

from blindfit.challenge.host.details import details_page, refusal_page
from blindfit.challenge.host.pages import LABELS
from blindfit.challenge.host.reference import FoldIndex, Reference, open_reference
from blindfit.runtime.errors import InputError
from blindfit.scoring.score import Score

# Codabench shows one leaderboard in every phase, so the private fold gets hidden columns.
HIDDEN = "final_"


def columns(index: FoldIndex) -> dict[str, str]:
    """The titles of one fold's leaderboard columns, by key. The first ranks entries."""
    machines = {
        name.removesuffix(f"_{index.fold}_test"): c.machine for name, c in index.configs.items()
    }
    titles = {f"{stem}_S": f"S ({machine})" for stem, machine in machines.items()}
    titles |= {"G": "G"} if index.away else {}
    return titles | {term: label for term, label in LABELS.items() if term != "S"}


def run(inputs: Path, output: Path) -> int:
    """Score `inputs`/res against `inputs`/ref, and return the exit status."""
    output.mkdir(parents=True, exist_ok=True)
    try:
        reference = open_reference(inputs / "ref")
        with reference.open_entry(inputs / "res") as upload:
            scores = reference.score(upload).scores
    except (InputError, OSError) as error:
        reason = str(error).replace(str(inputs / "res"), "submission")
        print(f"error: {reason}", file=sys.stderr)
        (output / "detailed_results.html").write_bytes(refusal_page(reason))
        return 2
    (output / "detailed_results.html").write_bytes(details_page(reference, scores))
    (output / "scores.json").write_text(json.dumps(_values(reference, scores), indent=2))
    return 0


def _values(reference: Reference, scores: dict[str, Score]) -> dict[str, float]:
    """A value for every column. Those of the other fold are 0."""
    index, home = reference.index, scores.get(reference.index.home)
    values = [scores[name].S if name in scores else 0.0 for name in index.configs]
    if index.away:
        values.append(transfer.G if (transfer := reference.transfer(scores)) else 0.0)
    values += [getattr(home, term, float(term == "dlcfs")) for term in LABELS if term != "S"]
    # Codabench stores a score in 20 digits, ten of them decimals.
    own = {k: round(max(v, -1e9), 9) for k, v in zip(columns(index), values, strict=True)}
    shown, hidden = own, dict.fromkeys(own, 0.0)
    if index.fold == "private":
        shown, hidden = hidden, shown
    return shown | {HIDDEN + key: value for key, value in hidden.items()}
