"""The shots to view, each paired with its part of a prediction. None is read until asked for."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from blindfit.equilibria import Equilibria
from blindfit.formats.predictions import visit_prediction
from blindfit.formats.submission import ShotArrays
from blindfit.machine import Machine
from blindfit.runtime.arrays import Floats
from blindfit.runtime.errors import InputError
from blindfit.shots.shot import Shot
from blindfit.shots.sources import ShotSource, read_shot
from blindfit.viewer.scene import Scene, make_scene

_SAME_SHOTS = "Give the same SHOTS that the prediction was made from, and choose one with --shot."


class Catalogue:
    """A result names its shots, and is matched by name. A submission is matched by position."""

    def __init__(
        self,
        sources: list[ShotSource],
        prediction: Path | None = None,
        machine: Machine | None = None,
    ) -> None:
        self.names = [source.name for source in sources]
        self._sources, self._prediction, self._machine = sources, prediction, machine
        if prediction is not None:
            with visit_prediction(prediction) as opened:
                self._places(opened.names, len(opened))

    def find(self, name: str) -> int:
        """The position of the shot with this name or, failing that, this part of a name."""
        if name in self.names:
            return self.names.index(name)
        found = [at for at, known in enumerate(self.names) if name.casefold() in known.casefold()]
        if len(found) != 1:
            example = self.names[found[0] if found else 0]
            raise InputError(
                f"--shot {name}: {len(found) or 'no'} shots have that in their names. "
                f"Give one name, such as {example}."
            )
        return found[0]

    def scene(self, position: int) -> Scene:
        source = self._sources[position]
        if self._prediction is None:
            return make_scene(read_shot(source, self._machine), None)
        # Opened afresh, so that a prediction that is written again shows on the next click.
        with visit_prediction(self._prediction) as opened:
            place, names = self._places(opened.names, len(opened))[position], opened.names
            result = None if place is None else opened.equilibria(place)
            arrays = None if place is None or names else opened.arrays(place)
        shot = self._read(source, result)
        if arrays is not None:
            result = self._from_submission(shot, arrays)
        try:
            scene = make_scene(shot, result)
        except InputError as error:
            raise InputError(f"{self._prediction}: {error}") from error
        notes = []
        if result is None:
            notes.append(f"{self._prediction.name} holds no prediction for this shot.")
        elif names and place is not None and names[place] not in (source.name, ""):
            notes.append(f"The prediction was made from a shot named {names[place]}.")
        return replace(scene, notes=(*scene.notes, *notes))

    def _read(self, source: ShotSource, result: Equilibria | None) -> Shot:
        try:
            return read_shot(source, self._machine)
        except InputError as error:
            if result is None:
                raise
            # The result remembers the machine, unmeasured circuits and times that it was given.
            try:
                return read_shot(source, result.machine, times=result.time)
            except InputError:
                raise error from None

    def _places(self, names: list[str] | None, count: int) -> list[int | None]:
        """Where each shot is in the prediction."""
        if not count:
            raise InputError(
                f"{self._prediction}: it holds no shot's maps. Give a .nc or .npz that "
                "`reconstruct` wrote; an upload zip must be unpacked first."
            )
        if names and names != self.names:
            places = {name: place for place, name in enumerate(names)}
            if len(places) == len(names) and places.keys() & set(self.names):
                return [places.get(name) for name in self.names]
            if not count == len(self.names) == 1:
                raise InputError(
                    f"{self._prediction}: its shots ({names[0]}, …) cannot be matched by name to "
                    f"those given ({self.names[0]}, …). {_SAME_SHOTS}"
                )
        if count > len(self.names):
            raise InputError(
                f"{self._prediction}: it holds {count:,} shots by position, without names, and "
                f"SHOTS holds {len(self.names):,}. {_SAME_SHOTS}"
            )
        return [place if place < count else None for place in range(len(self.names))]

    def _from_submission(self, shot: Shot, arrays: ShotArrays) -> Equilibria | None:
        if arrays.psi is None:
            return None
        grid, frames = shot.machine.grid, len(shot.time)
        if arrays.psi.shape != (frames, grid.nz, grid.nr):
            raise InputError(
                f"{self._prediction}: its maps for {shot.name} have the shape {arrays.psi.shape}, "
                f"and that shot needs {(frames, grid.nz, grid.nr)}. {_SAME_SHOTS}"
            )

        def series(values: Floats | None) -> Floats:
            usable = values is not None and values.shape == (frames,)
            return np.asarray(values, float) if usable else np.full(frames, np.nan)

        psi, q95, beta_n = arrays.psi.astype(float), series(arrays.q95), series(arrays.beta_n)
        return Equilibria(shot.machine, shot.time, psi, q95, beta_n, np.zeros(frames, int))
