import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from freeqdsk import geqdsk

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_machine"


def test_from_a_machine_file_and_tables_to_g_files(cli, tmp_path, audit):
    """Runs the commands of the example's README."""
    folder = shutil.copytree(
        EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns("*.nc", "gfiles")
    )
    for line in (folder / "README.md").read_text().splitlines():
        if line.startswith("blindfit "):
            cli(*shlex.split(line)[1:], cwd=folder)

    result, files = xr.load_dataset(folder / "result.nc"), sorted((folder / "gfiles").iterdir())
    assert len(files) == result.sizes["time"] == 21
    for frame in (0, 10, 20):
        with files[frame].open() as file:
            g = geqdsk.read(file)
        current, q = audit(g)
        assert current == pytest.approx(1, abs=0.01)
        assert q == pytest.approx(1, abs=0.01)
        assert g.cpasma == pytest.approx(result.ip.values[frame], rel=0.01)
        assert g.pres[0] == pytest.approx(result.pressure.values[frame, 0], rel=0.01)

    time, q95, beta_n = np.loadtxt(folder / "truth.csv", delimiter=",", skiprows=2).T
    assert np.median(np.abs(result.q95 / np.interp(result.time, time, q95) - 1)) < 0.1
    assert np.median(np.abs(result.beta_n / np.interp(result.time, time, beta_n) - 1)) < 0.3
