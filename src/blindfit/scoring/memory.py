"""Scoring shots that are already in memory."""

from collections.abc import Iterable, Iterator

from blindfit.flux.envelope import Envelope
from blindfit.runtime.errors import InputError
from blindfit.scoring.envelopes import check_grid, envelope_from_truths
from blindfit.scoring.score import Score, with_one_sign
from blindfit.scoring.tally import Prediction, Tally, tally_shot
from blindfit.shots.truth import Truth


def score_equilibria(
    pairs: Iterable[tuple[Prediction, Truth]],
    envelope: Envelope | None = None,
    *,
    ssim: bool = False,
) -> Score:
    """Score one machine's shots as a fold. With no envelope, one is built from these truths."""
    shots = list(pairs)
    if not shots:
        raise InputError("there are no shots to score. Give at least one prediction and its truth.")
    used = envelope or envelope_from_truths(truth for _, truth in shots)

    def tally(indices: Iterable[int], sign: int | None) -> Iterator[Tally]:
        for index in indices:
            prediction, truth = shots[index]
            check_grid(used, truth.machine)
            yield tally_shot(prediction, truth, used, name=f"shot {index}", sign=sign, ssim=ssim)

    tallies = with_one_sign(list(tally(range(len(shots)), None)), tally)
    return Score(tallies, shots[0][1].machine.name, used.origin)
