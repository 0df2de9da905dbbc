"""The challenge's metric.

Each shot is boiled down to a `Tally` of a few sums, and a fold's tallies add up to its `Score`.
"""

from blindfit.scoring.envelopes import envelope_from_truths, envelope_from_wall
from blindfit.scoring.memory import score_equilibria
from blindfit.scoring.score import Score
from blindfit.scoring.tally import Tally, tally_shot

__all__ = [
    "Score",
    "Tally",
    "envelope_from_truths",
    "envelope_from_wall",
    "score_equilibria",
    "tally_shot",
]
