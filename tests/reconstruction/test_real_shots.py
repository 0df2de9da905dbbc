"""The physics fit, through the command, on shots as users really get them."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from blindfit.formats.netcdf import arrays_of
from blindfit.formats.predictions import open_prediction

CLEAN = {"d3d": "diii-d-survey/d3d_shot_186610.parquet", "mast": "mast/mast_shot_23341.parquet"}


def with_other_labels(clean, folder):
    """Two copies of a shot: with its labels scrambled, and with none."""
    table = pq.read_table(clean)
    inputs = ("efit_times", "efit_grid")
    labels = [n for n in table.column_names if n.startswith(("efit_", "magnetics_dsep"))]
    labels = [name for name in labels if not name.startswith(inputs)]
    bare = scrambled = table.drop_columns(labels)
    for name in labels:
        values = table[name][0].as_py()
        scrambled = scrambled.append_column(name, pa.array([(-np.array(values)[::-1]).tolist()]))
    for name, copy in (("bare", bare), ("scrambled", scrambled)):
        pq.write_table(copy, folder / f"{name}.parquet")
    return [folder / "bare.parquet", folder / "scrambled.parquet"]


@pytest.fixture(scope="module", params=CLEAN)
def run(request, cli, data, tmp_path_factory):
    """The clean shot's result, each file's, and the command's messages, for one machine."""
    folder, clean = tmp_path_factory.mktemp("awkward"), data / "shots" / CLEAN[request.param]
    awkward = sorted(data.glob(f"awkward/*/{request.param}_*.parquet"))
    code = 2 if any(file.parent.name == "refused" for file in awkward) else 0
    files = [clean, *with_other_labels(clean, folder), *awkward]
    done = cli("reconstruct", *files, "-o", folder / "out.nc", "--jobs", 1, code=code)
    with open_prediction(folder / "out.nc") as prediction:
        results = {file: prediction.equilibria(at) for at, file in enumerate(files)}
    return results[clean], results, done.stderr


def test_labels_change_nothing(run):
    clean, results, _ = run
    for changed in list(results.values())[1:3]:
        np.testing.assert_equal(arrays_of(changed), arrays_of(clean))


def test_awkward_files_get_their_outcomes(run):
    clean, results, messages = run
    for file, result in list(results.items())[3:]:
        if file.parent.name == "refused":
            assert result is None
            assert f"error: {file}: " in messages
        elif file.parent.name == "finite":
            assert all(np.isfinite(x).all() for x in (result.psi, result.q95, result.beta_n)), file
            assert result.status.all() if "thomson" in file.name else result.status[-1], file
        else:
            assert np.abs(result.psi - clean.psi).max() < 1e-4 * np.ptp(clean.psi), file
            assert result.q95 == pytest.approx(clean.q95, rel=1e-3), file
            assert result.beta_n == pytest.approx(clean.beta_n, rel=1e-3), file
