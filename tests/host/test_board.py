import shutil

import pytest

from blindfit.challenge.host.board import is_compute_light, make_board
from blindfit.challenge.host.board_page import write_page
from blindfit.challenge.host.reference import Reference
from blindfit.scoring.report import to_json
from tests.host.entrants import write_entry


@pytest.fixture(scope="module")
def entries(benchmark, tmp_path_factory):
    folder, reference = tmp_path_factory.mktemp("entries"), benchmark.reference("public")
    write_entry(folder / "Ada" / "best.zip", reference, 0, 0.2, training_hours=1.5)
    write_entry(folder / "Ada" / "weakened.zip", reference, 0.003, 0.02)
    write_entry(folder / "Bo.zip", reference, 0.001, 0.001, harmonization="<script>1</script>")
    write_entry(folder / "Cy.zip", reference, 0.3, 0, training_hours=30)
    write_entry(folder / "Di.zip", reference, 0.3, None)
    (folder / "Ed.zip").write_text("not a zip")
    return folder


@pytest.fixture(scope="module")
def board(benchmark, entries):
    return make_board(benchmark.reference("public"), entries)


def test_each_teams_best_entry_is_ranked_and_compared_with_the_next(board):
    rows = board["by_S"]
    assert [(row["rank"], row["team"]) for row in rows] == [
        (1, "Ada"),
        (2, "Bo"),
        (3, "Cy"),
        (3, "Di"),
    ]
    assert [row["lead"]["clear"] for row in rows[:-1]] == [True, True, False]
    assert [row["compute_light"] for row in rows] == [True, False, False, False]
    assert all(row["interval"].low <= row["S"] <= row["interval"].high for row in rows)
    assert [prize["teams"] for prize in board["mentions"].values()] == [["Ada"]] * 4
    assert [entry["reason"][:7] for entry in board["refused"]] == ["Ed.zip:"]


def test_g_needs_the_gate_and_is_divided_by_the_teams_best(board):
    assert [prize["teams"] for prize in board["awards"].values()] == [["Ada"], ["Bo"]]
    bo, ada = board["by_G"]
    assert (bo["team"], ada["entry"]) == ("Bo", "weakened")
    assert ada["G"] == ada["S_away"] < ada["G_of_entry"]


def test_entries_are_not_scored_twice(benchmark, entries, board, monkeypatch):
    monkeypatch.setattr(Reference, "score", None)
    assert to_json(make_board(benchmark.reference("public"), entries)) == to_json(board)


def test_the_page_in_a_browser(board, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    write_page(board, tmp_path / "board.html")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 400, "height": 800}
        )
        page.goto((tmp_path / "board.html").as_uri())
        assert page.inner_text("h1") == "A <b>test</b>: leaderboard"
        assert "<script>1</script>" in page.inner_text("table")
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.parametrize(
    ("hours", "hardware", "light"),
    [
        (1.9, "1x RTX 4090", True),
        (0, "Ryzen 9 7950X, 16 cores", True),
        (2, "one GPU", False),
        (1, "8xA100", False),
        (1, "H100 x 4", False),
        (1, "two GPUs", False),
        (None, "", False),
        ("1", "", False),
    ],
)
def test_the_compute_light_badge(hours, hardware, light):
    assert is_compute_light({"training_hours": hours, "training_hardware": hardware}) == light
