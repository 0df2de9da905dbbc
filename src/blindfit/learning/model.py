"""What all trained models share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from blindfit.equilibria import Equilibria
from blindfit.machine import Circuit, Machine
from blindfit.runtime.errors import InputError
from blindfit.shots.align import SampleArrays, sample_arrays
from blindfit.shots.measurements import Measurements

# A NumPy array, or a stand-in that has its operators: a PyTorch tensor or an ONNX tracer.
Array = Any
Arrays = dict[str, Array]


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    """A reconstructor that is nothing but named arrays. `record` says how it was trained."""

    machine: Machine
    arrays: Arrays
    record: dict[str, Any] = field(default_factory=dict)

    causal: ClassVar[bool] = False
    crosses_machines: ClassVar[bool] = False

    def __call__(self, measurements: Measurements) -> Equilibria:
        self.check(measurements.machine)
        return self.predict(measurements.machine, sample_arrays(measurements, self.causal))

    def __repr__(self) -> str:
        return f"<{self.record.get('recipe', type(self).__name__)} model of {self.machine.name}>"

    @abstractmethod
    def predict(self, machine: Machine, samples: SampleArrays) -> Equilibria:
        """Reconstruct one shot's frames."""

    def check(self, machine: Machine) -> None:
        """Refuse another machine than the model's own."""
        if not self.crosses_machines and (difference := how_machines_differ(self.machine, machine)):
            raise InputError(
                f"the model was trained on {self.machine.name}, and this shot {difference}. Leave "
                "out the model to use the physics fit, or make one for this machine with "
                "`blindfit train --simulate MACHINE`."
            )


@lru_cache(maxsize=16)
def how_machines_differ(own: Machine, other: Machine) -> str:
    """What rules out `other` for a model of `own`, if anything. Finer drawings of a coil do not."""
    if own.name.casefold() != other.name.casefold():
        return f"is from {other.name}"
    grids = [list(machine.grid.model_dump().values()) for machine in (own, other)]
    if not np.allclose(grids[0], grids[1], rtol=0, atol=1e-3) or own.flux_sign != other.flux_sign:
        return "has another grid or flux sign"
    if [c.name for c in own.circuits] != [c.name for c in other.circuits]:
        return "has other circuits"
    tolerance = 0.02 * (own.grid.r_max - own.grid.r_min)
    for ours, theirs in zip(own.circuits, other.circuits, strict=True):
        (turns, place), (other_turns, other_place) = winding(ours), winding(theirs)
        if abs(turns - other_turns) > 0.02 * turns or abs(place - other_place) > tolerance:
            return f"has another {ours.name} coil"
        if abs(_polarity(ours) - _polarity(theirs)) > 2 * tolerance:
            return f"has its {ours.name} coil wound another way"
    return ""


def winding(circuit: Circuit) -> tuple[float, complex]:
    """A circuit's number of turns, and their centre as R + iZ."""
    turns = sum(abs(c.turns) for c in circuit.conductors)
    moment = sum(abs(c.turns) * complex(c.r, c.z) for c in circuit.conductors)
    return turns, moment / (turns or 1)


def _polarity(circuit: Circuit) -> complex:
    """The centre of the turns, with each counted by its sign."""
    return sum(c.turns * complex(c.r, c.z) for c in circuit.conductors) / (winding(circuit)[0] or 1)
