import pytest

from blindfit.machine import Machine


@pytest.fixture(scope="session")
def make_machine():
    """A machine of square rings at `places` (R, Z), each a circuit, inside a polygon `wall`."""

    def make(wall, places, grid=None, passive=(), size=0.02):
        circuits = [
            {
                "name": f"C{n}",
                "max_current": 1e7,
                "conductors": [{"r": float(r), "z": float(z), "width": size, "height": size}],
            }
            for n, (r, z) in enumerate(places)
        ]
        return Machine.model_validate(
            {
                "name": "rings",
                "wall": {"r": [float(r) for r, _ in wall], "z": [float(z) for _, z in wall]},
                "grid": grid or {},
                "plasma_current": {"max_current": 1e7},
                "toroidal_field": {"turns": 1, "max_current": 1e8},
                "circuits": circuits,
                "passive": passive,
            }
        )

    return make
