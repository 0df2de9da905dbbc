import json
import shutil
import tracemalloc
import zipfile

import numpy as np
import pytest

from blindfit import Equilibria, InputError
from blindfit.challenge.score import score_entry
from blindfit.formats.netcdf import to_dataset
from blindfit.formats.submission import write_submission
from blindfit.runtime.parallel import Workers
from blindfit.scoring.request import Request
from tests.scoring.maps import write_labelled

BUILT = Request(["truth"])


def write_prediction(path, truths, gain=1.0):
    with write_submission(path, netcdf=path.suffix == ".nc") as writer:
        for truth in truths:
            writer.add(gain * truth.psi, truth.q95, truth.beta_n)
    return path


def write_result(path, truth, name):
    status = np.zeros(len(truth.time), int)
    result = Equilibria(truth.machine, truth.time, truth.psi, truth.q95, truth.beta_n, status)
    to_dataset(result, name).to_netcdf(path)
    return path


@pytest.fixture(scope="module")
def folds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    return folder, {name: write_labelled(folder / name, name) for name in ("diii-d", "mast")}


def test_json_is_the_same_at_any_jobs_and_in_either_layout(cli, folds, tmp_path):
    folder, truths = folds
    options = (folder / "mast", "--json", "--per-shot", "--ssim", "--envelope", "truth")
    npz, nc = (write_prediction(tmp_path / f"p.{s}", truths["mast"], -0.9) for s in ("npz", "nc"))
    done = cli("score", npz, *options, "--jobs", 1)
    assert cli("score", nc, *options, "--jobs", 2).stdout == done.stdout
    result = json.loads(done.stdout)
    assert (result["psi_sign"], len(result["per_shot"]), result["partial"]) == (-1, 3, False)
    assert "built from the true boundaries" in done.stderr


def test_a_zip_of_both_machines_gives_g(cli, folds, tmp_path):
    folder, truths = folds
    with zipfile.ZipFile(tmp_path / "entry.zip", "w") as archive:
        archive.write(write_prediction(tmp_path / "a.npz", truths["diii-d"]), "home.npz")
        archive.write(write_prediction(tmp_path / "b.npz", truths["mast"], 0.5), "away.npz")
    command = ("score", tmp_path / "entry.zip", "--envelope=truth", f"--config=away={folder}/mast")
    result = json.loads(cli(*command, f"--config=home={folder}/diii-d", "--json").stdout)
    assert result["S"] == result["configs"]["home"]["S"] == 1
    assert result["G"] == result["configs"]["away"]["S"] < 0.9
    assert result["gate_passed"] and result["first_gate_passed"]
    assert "G =" not in cli(*command).stdout
    assert "no other.npz" in cli(*command, f"--config=other={folder}/mast", code=2).stderr


def test_a_bad_shot_is_named_and_the_others_keep_their_positions(cli, folds, tmp_path):
    folder, truths = folds
    shots = shutil.copytree(folder / "mast", tmp_path / "shots")
    min(shots.iterdir()).write_text("cut short")
    prediction = write_prediction(tmp_path / "p.npz", truths["mast"])
    done = cli("score", prediction, shots, "--envelope=truth", "--json", code=2)
    result = json.loads(done.stdout)
    assert (result["S"], result["n_shots"], result["partial"]) == (1, 2, True)
    assert "mast_shot_1000" in done.stderr


def test_a_result_is_matched_by_name_and_by_machine(folds, tmp_path):
    folder, truths = folds
    result = write_result(tmp_path / "r.nc", truths["mast"][1], "mast_shot_1001")
    assert [s["r2_psi"] for s in BUILT.score(result, folder / "mast").per_shot()] == [0, 1, 0]
    with pytest.raises(InputError, match="differs from the shots'"):
        BUILT.score(result, folder / "diii-d")


def test_shots_of_another_machine_are_not_pooled(folds, tmp_path):
    folder, truths = folds
    prediction = write_prediction(tmp_path / "p.npz", truths["mast"] + truths["diii-d"])
    score = BUILT.score(prediction, [folder / "mast", folder / "diii-d"])
    assert (len(score.tallies), len(score.errors)) == (3, 3)


def test_g_files_are_the_truth_for_the_frames_that_they_cover(data, tmp_path):
    from blindfit.shots.sources import read_truth

    truth = read_truth(data / "shots" / "diii-d-survey" / "d3d_shot_186610.parquet")
    result = write_result(tmp_path / "r.nc", truth, "any")
    score = BUILT.score(result, data / "geqdsk" / "g186610.02400")
    assert (len(truth.time) > 1, score.as_dict()["n_frames"]) == (True, 1)
    assert score.r2_psi > 0.9999
    assert score.dlcfs < 0.01


def test_memory_does_not_grow_with_the_fold(tmp_path):
    truths = write_labelled(tmp_path, "mast", [30])
    peaks = []
    for shots in (2, 2, 20):
        prediction = write_prediction(tmp_path / "p.npz", truths * shots)
        tracemalloc.start()
        Request(["truth"], workers=Workers(1)).score(prediction, [tmp_path] * shots)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


def test_some_shots_of_a_built_zip_are_found_by_name(folds, tmp_path):
    folder, truths = folds
    files = sorted((folder / "mast").iterdir())
    manifest = {"configs": {"away": {"names": [file.stem for file in files]}}}
    with zipfile.ZipFile(entry := tmp_path / "entry.zip", "w") as archive:
        archive.write(write_prediction(tmp_path / "a.npz", truths["mast"]), "away.npz")
        archive.writestr("manifest.json", json.dumps(manifest))

    def scored(first, *rest):
        return score_entry(entry, [f"away={first}"], list(map(str, rest)), BUILT)["away"]

    assert scored(*files[1:]).S == scored(*files).S == 1
    # The challenge would take the whole fold by position, whatever the names.
    assert scored(*reversed(files)).S < 1


def test_shots_in_place_of_the_prediction_are_refused(cli, folds):
    done = cli("score", folds[0] / "mast", "p.npz", "--envelope", "truth", code=2)
    assert "prediction first" in done.stderr
