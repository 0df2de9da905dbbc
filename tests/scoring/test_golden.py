"""The official scorer's recorded answers on real maps."""

import json

import numpy as np
import pytest

from blindfit.flux.shape import read_maps
from blindfit.scoring import envelope_from_truths, score_equilibria
from blindfit.scoring.envelopes import choose_envelope
from blindfit.scoring.request import Request
from blindfit.shots.sources import find_shots, read_truth

pytestmark = pytest.mark.parametrize("fold", ["mast", "diii-d-survey"])

NOT_OURS = ("psi_sign_flipped", "psi_sign_probe_disagrees")


@pytest.fixture
def truths(data, fold):
    return [read_truth(shot) for shot in find_shots(data / "shots" / fold)]


@pytest.mark.parametrize("damage", ["smooth", "noisy", "flipped", "holes", "broken"])
def test_scores(data, fold, damage):
    golden = data / "golden" / fold
    score = Request([data / "envelopes"]).score(golden / f"{damage}.npz", data / "shots" / fold)
    result = score.as_dict()
    assert result["envelope"].startswith("official")
    for key, value in json.loads((golden / "expected.json").read_text())[damage].items():
        if key not in NOT_OURS:
            assert result[key] == pytest.approx(value, rel=0, abs=2e-6), key


def test_boundaries_and_scalars(data, fold, truths):
    machine, golden = truths[0].machine, np.load(data / "golden" / fold / "frames.npz")
    psi = np.concatenate([truth.psi for truth in truths]).astype(np.float32)
    shapes = read_maps(psi, choose_envelope(machine, [data / "envelopes"]), machine.flux_sign)
    np.testing.assert_allclose(shapes.boundary, golden["lcfs"], rtol=0, atol=1e-9)
    np.testing.assert_allclose(shapes.scalars, golden["scalars"], rtol=0, atol=1e-9)


def test_the_truth_scores_exactly_one(data, truths):
    official = choose_envelope(truths[0].machine, [data / "envelopes"])
    assert score_equilibria(zip(truths, truths, strict=True), official).S == 1


def test_a_built_envelope_lies_within_the_official_one(data, truths):
    official = choose_envelope(truths[0].machine, [data / "envelopes"]).mask
    built = envelope_from_truths(truths).mask
    assert (built & official).sum() > max(0.99 * built.sum(), 0.7 * official.sum())
