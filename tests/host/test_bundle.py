import json
import shutil
import zipfile
from datetime import datetime

import numpy as np
import pytest
import yaml

from blindfit import InputError
from blindfit.challenge.host.bundle import check_reference, write_bundle
from blindfit.challenge.host.codabench import Contest
from blindfit.challenge.host.program import run
from blindfit.challenge.host.reference import open_reference
from blindfit.flux.envelope import Envelope
from blindfit.scoring.envelopes import read_envelope, write_envelope
from tests.host.entrants import files_of, unzip, write_entry
from tests.hub_server import hub  # noqa: F401

CONTEST = Contest(datetime(2030, 1, 1))


@pytest.fixture(scope="module")
def bundle(benchmark, tmp_path_factory):
    path = tmp_path_factory.mktemp("bundle") / "bundle.zip"
    report = write_bundle(benchmark, path, CONTEST)
    assert [", Consistency = 1; 0 of" in line for line in report] == [True] * 4
    return unzip(path, path.with_suffix(""))


@pytest.fixture
def app(bundle, tmp_path):
    """Codabench's folders, with the public fold and no submission yet."""
    shutil.copytree(bundle / "reference_data" / "public", tmp_path / "input" / "ref")
    (tmp_path / "input" / "res").mkdir()
    return tmp_path


def submit(app, **quality):
    entry = write_entry(app / "entry.zip", open_reference(app / "input" / "ref"), **quality)
    return unzip(entry, app / "input" / "res")


def scores_of(app):
    assert run(app / "input", app / "output") == 0
    return json.loads((app / "output" / "scores.json").read_text())


def test_the_yaml_keeps_to_codabenchs_rules(bundle):
    contest = yaml.safe_load((bundle / "competition.yaml").read_text())
    paths = [contest["image"], contest["terms"], *(page["file"] for page in contest["pages"])]
    paths += [
        task[key] for task in contest["tasks"] for key in ("scoring_program", "reference_data")
    ]
    assert contest["version"] == 2
    assert all((bundle / path).stat().st_size for path in paths)
    first, final = contest["phases"]
    assert first["start"] < first["end"] < final["start"] < final["end"]
    caps = [
        (p["max_submissions"], p["max_submissions_per_day"], p["hide_output"])
        for p in (first, final)
    ]
    assert caps == [(100, 5, False), (3, 3, True)]
    assert [phase["tasks"] for phase in (first, final)] == [
        [task["index"]] for task in contest["tasks"]
    ]
    assert all(key == question["key"] for key, question in contest["fact_sheet"].items())
    assert "<b>" not in (bundle / "pages" / "overview.md").read_text()


def test_the_same_benchmark_gives_the_same_bundle(benchmark, bundle, tmp_path):
    write_bundle(benchmark, tmp_path / "again.zip", CONTEST)
    first, second = files_of(bundle.with_suffix(".zip")), files_of(tmp_path / "again.zip")
    assert first == second


@pytest.mark.parametrize("fold", ["public", "private"])
def test_scores_fill_every_column_and_the_private_folds_are_hidden(bundle, tmp_path, fold):
    shutil.copytree(bundle / "reference_data" / fold, tmp_path / "input" / "ref")
    submit(tmp_path, home=0, away=0.1)
    scores = scores_of(tmp_path)
    (board,) = yaml.safe_load((bundle / "competition.yaml").read_text())["leaderboards"]
    assert list(scores) == [column["key"] for column in board["columns"]]
    assert not any(scores[c["key"]] for c in board["columns"] if c["hidden"] == (fold == "public"))
    prefix = "final_" * (fold == "private")
    assert 0 < scores[f"{prefix}G"] == scores[f"{prefix}mast_S"] < scores[f"{prefix}diii_d_S"] == 1
    page = (tmp_path / "output" / "detailed_results.html").read_text()
    assert "_shot_" not in page and "<b>test" not in page


def test_one_machine_is_enough(app):
    submit(app, home=None)
    scores = scores_of(app)
    assert (scores["diii_d_S"], scores["mast_S"], scores["G"], scores["dlcfs"]) == (0, 1, 0, 1)


def test_a_pointer_is_followed_with_its_own_token_only(app, hub, capsys, monkeypatch):  # noqa: F811
    entry = write_entry(app / "entry.zip", open_reference(app / "input" / "ref"))
    revision = hub.add_repo("team/entry", files_of(entry) | {"big.bin": b"x"}, private=True)
    hub.add_token("hf_entrant", "fineGrained", {"team/entry": ["repo.content.read"]})
    hub.add_token("hf_host")
    monkeypatch.setenv("HF_TOKEN", "hf_host")
    pointer = {"repo_id": "team/entry", "revision": revision, "token": "hf_entrant"}
    manifest = app / "input" / "res" / "manifest.json"
    for change in (
        {"token": ""},
        {"token": "hf_expired"},
        {"revision": "main"},
        {"repo_id": "../x"},
    ):
        manifest.write_text(json.dumps(pointer | change))
        assert run(app / "input", app / "output") == 2
    manifest.write_text(json.dumps(pointer))
    assert scores_of(app)["G"] == 1
    assert not [request for request in hub.requests if "hf_host" in request or "big" in request[1]]
    assert "hf_e" not in "".join(capsys.readouterr())


def pickled(path):
    np.savez(path, shot_0000_psirz=np.array([{}]))


def escaping(path):
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("../escaped.npy", "")


def oversized(path):
    np.savez_compressed(path, shot_0000_psirz=np.zeros(10**7, np.float32))


def linked(path):
    path.rename(path.with_suffix(".bin"))
    path.symlink_to(path.with_suffix(".bin"))


def damaged(path):
    content = bytearray(path.read_bytes())
    content[10_000] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (pickled, "pickled objects"),
        (escaping, "leads out"),
        (oversized, "over the limit"),
        (linked, "is a link"),
        (damaged, "cannot be read"),
    ],
)
def test_bad_entries_are_refused_and_get_no_score(app, capsys, spoil, cause):
    spoil(submit(app) / "mast_public_test.npz")
    assert run(app / "input", app / "output") == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in (app / "output").iterdir()] == ["detailed_results.html"]


def test_the_gate_stops_a_reference_that_the_truth_cannot_score_on(app):
    path = app / "input" / "ref" / "mast_public_test_envelope.npz"
    right = read_envelope(path)
    corner = np.zeros_like(right.mask)
    corner[-4:, :4] = True
    write_envelope(Envelope(right.r, right.z, corner), path)
    with pytest.raises(InputError, match=r"D = 1,.* frames have no boundary"):
        check_reference(open_reference(path.parent))
