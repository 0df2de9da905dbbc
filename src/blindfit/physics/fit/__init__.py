"""The physics fit: an equilibrium from currents and Thomson data, with no training."""

from blindfit.physics.fit.discharge import fit
from blindfit.physics.fit.priors import PRIORS, Priors
from blindfit.physics.fit.tracker import FitTracker

__all__ = ["PRIORS", "FitTracker", "Priors", "fit"]
