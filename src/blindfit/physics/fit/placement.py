"""Where the plasma sits vertically, which force balance alone may not tell.

With up-down symmetric coil currents a plasma can rest on the midplane or well above or below it,
and its height can hang on radial fields as small as the coils' errors. So the fit weighs the three
cases against the Thomson data, on a few frames, and holds to one for the discharge.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blindfit.physics.fit import unknowns as at
from blindfit.physics.fit.frames import Frame
from blindfit.physics.fit.model import Model
from blindfit.physics.fit.newton import COARSE, held, solve
from blindfit.physics.fit.priors import Priors
from blindfit.physics.fit.setting import Setting

_LOST = 60.0  # the loss of a frame that cannot be fitted


class _Trial(NamedTuple):
    """Means over the frames, each fitted alone."""

    loss: float
    tension: float  # the loss that is not Te's own scatter
    doubt: float  # the height's standard deviation over the prior's


def placed(setting: Setting, priors: Priors, frames: Sequence[Frame]) -> Priors:
    """The priors, with the belief about height that suits these frames."""
    rules, central = priors.placement, _try(setting, priors, frames)
    best, least = priors, central.loss
    undecided = central.doubt > rules.undecided
    in_doubt = undecided or central.tension > rules.handicap_below
    if in_doubt and _imbalance(setting, frames) < rules.imbalance:
        balanced = _with_height(priors, 0.0, rules.balanced_spread)
        loss = _try(setting, balanced, frames).loss
        if loss < least + (rules.balanced_credit if undecided else 0.0):
            best, least = balanced, min(loss, least)
    for sign, handicap in ((-1, rules.handicap_below), (1, rules.handicap_above)):
        if central.tension > handicap:
            rival = _with_height(priors, sign * rules.displacement, rules.displaced_spread)
            loss = _try(setting, rival, frames).loss + handicap
            if loss < least:
                best, least = rival, loss
    return best


def _imbalance(setting: Setting, frames: Sequence[Frame]) -> float:
    """The largest difference in ampere-turns between opposite coils that are measured, over Ip."""
    if not setting.mirrors.size:
        return np.inf
    loads = np.mean([frame.coils / frame.ip for frame in frames], axis=0) * setting.turns
    return float(np.nan_to_num(np.abs(loads - loads[setting.mirrors])).max())


def _with_height(priors: Priors, mean: float, spread: float) -> Priors:
    height = priors.beliefs.height._replace(mean=mean, spread=spread)
    return priors._replace(beliefs=priors.beliefs._replace(height=height))


def _try(setting: Setting, priors: Priors, frames: Sequence[Frame]) -> _Trial:
    model, trials = Model(setting, priors), []
    for frame in frames:
        start = held(model, frame, model.no_evidence())
        found = solve(model, frame, model.no_evidence(), start, COARSE)
        if found and found.loss < _LOST:
            doubt = float(np.linalg.norm(found.root[at.HEIGHT]))
            trials.append((found.loss, found.loss - found.te_loss, doubt))
        else:
            trials.append((_LOST, _LOST, 1.0))
    return _Trial(*np.mean(trials, axis=0))
