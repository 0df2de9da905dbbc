"""Where the plasma sits vertically, which force balance alone cannot tell.

With up-down symmetric coil currents a plasma can rest on the midplane or well above or below it,
and its height hangs on radial fields as small as the coils' errors. So the fit weighs the three
cases against the Thomson data, on a few frames, and holds to one for the discharge.
"""

from collections.abc import Sequence

import numpy as np

from blindfit.physics.fit.frames import Frame
from blindfit.physics.fit.newton import COARSE, Newton
from blindfit.physics.fit.priors import Priors
from blindfit.physics.fit.setting import Setting
from blindfit.runtime.arrays import MU0

# Heights are in the machine's size. Feedback holds a balanced plasma to about a centimetre.
_BALANCED_SPREAD = 0.012
_SPREAD_PER_ASYMMETRY = 3.0
_DISPLACED, _DISPLACED_SPREAD = 0.2, 0.15
# The loss that a displaced plasma must save in each frame. Lower nulls are the commoner.
_HANDICAPS = {-_DISPLACED: 6.0, _DISPLACED: 8.0}
_LOST = 60.0


def placed(setting: Setting, priors: Priors, frames: Sequence[Frame]) -> Priors:
    """The priors, with the belief about height that suits these frames."""
    spread = _SPREAD_PER_ASYMMETRY * np.mean([_asymmetry(setting, frame) for frame in frames])
    best = _with_height(
        priors, 0.0, np.clip(spread, _BALANCED_SPREAD, priors.beliefs.height.spread)
    )
    least, tension = _loss(setting, best, frames)
    for height, handicap in _HANDICAPS.items():
        if tension > handicap:
            rival = _with_height(priors, height, _DISPLACED_SPREAD)
            loss = _loss(setting, rival, frames)[0] + handicap
            if loss < least:
                best, least = rival, loss
    return best


def _with_height(priors: Priors, mean: float, spread: float) -> Priors:
    height = priors.beliefs.height._replace(mean=mean, spread=float(spread))
    return priors._replace(beliefs=priors.beliefs._replace(height=height))


def _asymmetry(setting: Setting, frame: Frame) -> float:
    """The coils' up-down antisymmetric flux where plasmas are, over μ0·Ip·R/2π."""
    z, r_centre = setting.machine.grid.z, setting.chamber.r_centre
    flux = np.tensordot(np.nan_to_num(frame.coils), setting.vacuum[2:], 1)
    mirrored = np.array([np.interp(2 * setting.midplane - z, z, column) for column in flux.T]).T
    square = (setting.blob(r_centre, setting.midplane) * (flux - mirrored) ** 2).sum()
    return float(np.sqrt(square) / 2 / (MU0 * frame.ip * r_centre / (2 * np.pi)))


def _loss(setting: Setting, priors: Priors, frames: Sequence[Frame]) -> tuple[float, float]:
    """The mean loss of frames fitted alone, and the part that is not Te's own scatter."""
    newton, losses = Newton(setting, priors), []
    for frame in frames:
        start = newton.held(frame, newton.no_evidence())
        found = start and newton.solve(frame, newton.no_evidence(), start, COARSE)
        if found and found.converged:
            losses.append((found.loss, found.loss - found.te_loss))
        else:
            losses.append((_LOST, _LOST))
    loss, tension = np.minimum(losses, _LOST).mean(axis=0)
    return float(loss), float(tension)
