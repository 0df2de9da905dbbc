import base64
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from playwright.sync_api import expect

from blindfit import load_machine
from blindfit.shots.sources import ShotSource, read_shot
from blindfit.viewer.page import render_page, write_page
from blindfit.viewer.payload import pack
from blindfit.viewer.scene import make_scene

MARKUP = """</script><img src=x onerror="document.title='run'">$payload &amp;"""


@pytest.fixture
def show(page, tmp_path):
    def open_file(shot, result=None):
        write_page(make_scene(shot, result), tmp_path / "page.html")
        page.goto((tmp_path / "page.html").as_uri())
        expect(page.locator("#frame")).to_contain_text("frame")

    return open_file


def at_frame(page, number):
    expect(page.locator("#frame")).to_contain_text(f"frame {number} of")


def box_of(page, path):
    """The least and greatest x, then y, of a path in the cross-section, in pixels."""
    box = page.locator(f".section path{path}").evaluate(
        "path => { const {x, y, width, height} = path.getBBox(); return [x, width, y, height]; }"
    )
    return np.cumsum(np.reshape(box, (2, 2)), axis=1)


@pytest.mark.parametrize(
    ("machine", "grid", "radius"), [("diii-d", {}, 1.65), ("mast", {"nr": 33, "nz": 129}, 0.85)]
)
def test_surfaces_are_drawn_to_scale(page, show, make_pair, machine, grid, radius):
    shot, result = make_pair(machine, **grid)
    show(shot, result)
    wall, pixels = shot.machine.wall, box_of(page, ".wall")
    across, up = np.ptp(pixels, axis=1) / [np.ptp(wall.r), np.ptp(wall.z)]
    assert across == pytest.approx(up, rel=0.005)

    def metres(path):
        x, y = box_of(page, path) - pixels[:, :1]
        return [*(min(wall.r) + x / across), *(max(wall.z) - y / up)]

    reach = 0.7 * np.sqrt(1 / 3)
    expected = [radius - reach, radius + reach, 0.6, -0.9]
    np.testing.assert_allclose(metres(".boundary.truth"), expected, atol=0.01)
    # The outermost surface inside the boundary is at 0.9 of the flux.
    _, bottom, top = np.sort(np.roots([2, 3, 0, -0.9])) + 0.1
    expected = [radius - reach * 0.9**0.5, radius + reach * 0.9**0.5, top, bottom]
    np.testing.assert_allclose(metres(".surface.truth"), expected, atol=0.01)


def test_the_file_asks_for_nothing_else(page, show, make_pair):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    show(*make_pair())
    assert asked == [page.url]


def test_keys_slider_and_traces_move_everything_together(page, show, make_pair):
    shot, result = make_pair()
    show(shot, result)
    for key, number in [("Home", 1), ("ArrowLeft", 1), ("ArrowRight", 2), ("Shift+ArrowRight", 6)]:
        page.keyboard.press(key)
        at_frame(page, number)
    page.locator("#slider").fill("1")
    page.locator("#slider").press("ArrowRight")
    expect(page.locator("#time")).to_have_text("t = 0.240 s")
    expect(page.locator("#flags")).to_have_text("no Thomson, poor fit")
    expect(page.locator(".readout .truth").first).to_have_text(f"{shot.truth.q95[2]:.2f}")
    expect(page.locator(".readout .reconstruction").first).to_have_text(
        f"{result.q95[2]:.2f} ± 0.20"
    )
    page.locator(".traces .plot").first.click(position={"x": 60, "y": 20})
    at_frame(page, 1)


def test_play_runs_and_pauses(page, show, make_pair):
    page.clock.install()
    show(*make_pair())
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    page.keyboard.press("Home")
    page.click("#play")
    page.clock.run_for(310)
    at_frame(page, 3)
    page.keyboard.press("Space")
    page.clock.run_for(310)
    at_frame(page, 3)


def test_worst_and_flagged_frames_are_a_key_away(page, show, make_pair):
    show(*make_pair())
    for key, number in [("w", 5), ("w", 2), ("f", 3)]:
        page.keyboard.press(key)
        at_frame(page, number)
    page.select_option("#measure", "rms flux error")
    page.locator("#worst button").first.click()
    at_frame(page, 5)


def test_the_difference_is_red_where_the_reconstruction_is_higher(page, show, make_pair):
    shot, result = make_pair()
    show(shot, replace(result, psi=shot.truth.psi + 1e-3 * shot.machine.grid.z[:, None]))
    top, bottom = page.locator("canvas").evaluate(
        "c => [16, 48].map(y => [...c.getContext('2d').getImageData(32, y, 1, 1).data])"
    )
    assert top[0] > top[2] and bottom[0] < bottom[2]


def test_a_shot_with_no_labels_shows_its_inputs(page, show, make_pair):
    shot, result = make_pair("mast")
    show(replace(shot, truth=None))
    expect(page.locator("#message")).to_contain_text("no labels")
    expect(page.locator(".profiles path.dots.thomson").first).to_have_attribute(
        "d", re.compile("h0")
    )
    show(replace(shot, truth=None, thomson=()), result)
    expect(page.locator(".section path.boundary.reconstruction")).to_be_visible()
    expect(page.locator(".profiles")).to_contain_text("no Thomson channels")


def test_broken_maps_draw_what_they_can(page, show, make_pair):
    shot, result = make_pair()
    result.psi[0], result.psi[1], result.psi[2, 30, 30], result.q95[:] = np.nan, 0, np.inf, np.nan
    result.psi[3] = np.random.default_rng(0).normal(size=(65, 65))
    show(shot, result)
    for frame in range(5):
        page.locator("#slider").fill(str(frame))
        expect(page.locator(".section path.boundary.truth")).to_be_visible()
    page.keyboard.press("w")
    expect(page.locator(".readout").last).to_have_text("lost")


def test_names_stay_text(page, show, make_pair):
    machine = load_machine("diii-d")
    circuits = (machine.circuits[0].model_copy(update={"name": MARKUP}), *machine.circuits[1:])
    machine = machine.model_copy(update={"source": MARKUP, "circuits": circuits})
    show(*make_pair(machine, name=MARKUP))
    for place in ("#name", "#machine", ".readout > small"):
        expect(page.locator(place)).to_have_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(arrays("f4", array_shapes(min_dims=2, max_dims=2), elements=st.floats(width=32)))
def test_rows_arrive_within_a_step_of_their_range(page, rows):
    if not page.locator("#payload").count():
        page.set_content(render_page().decode())
    decoded = page.evaluate(
        "async text => (await decodeScene(fromBase64(text))).all().map(row => [...row])",
        base64.b64encode(pack(rows)).decode(),
    )
    for sent, received in zip(rows.astype(float), decoded, strict=True):
        step = np.abs(sent[np.isfinite(sent)]).max(initial=0) / 2**15
        expected = np.where(np.isfinite(sent), sent, np.nan)
        np.testing.assert_allclose(received, expected, atol=step + 1e-38)


def test_400_frames_of_noise_on_a_fine_grid_stay_under_15_mb(make_pair):
    shot, result = make_pair("mast", frames=400, nr=97, nz=97)
    for maps in (shot.truth.psi, result.psi):
        maps += np.random.default_rng(0).normal(scale=0.02, size=maps.shape)
    assert len(render_page(make_scene(shot, result))) < 15e6


def test_a_long_list_scrolls_filters_and_survives_a_bad_shot(page, serve, fold):
    good = [str(fold / "shots" / f"{name}.parquet") for name in "abc"]
    sources = [ShotSource(f"shot_{n:05}", good[n % 3]) for n in range(20_000)]
    sources[1] = ShotSource(MARKUP, str(fold / "submission.npz"))
    page.goto(serve(sources).url)
    expect(page.locator("#name")).to_have_text("shot_00000")
    assert page.locator("#rows button").count() < 100

    page.keyboard.press("ArrowDown")
    expect(page.locator("#message")).to_contain_text("submission.npz")
    expect(page.locator("#rows [aria-current=true]")).to_have_text(MARKUP)
    page.locator("#scroller").evaluate("list => list.scrollTop = list.scrollHeight")
    page.get_by_text("shot_19999").click()
    expect(page.locator("#frame")).to_contain_text("of 7")
    page.fill("#filter", "T_1234")
    expect(page.locator("#count")).to_have_text("10 of 20,000 shots")
    page.keyboard.press("Enter")
    expect(page.locator("#name")).to_have_text("shot_12340")
    page.reload()
    expect(page.locator("#name")).to_have_text("shot_12340")


@pytest.mark.parametrize("prediction", ["result.nc", "submission.npz"])
def test_the_server_overlays_either_kind_of_prediction(page, serve, fold, prediction):
    page.goto(serve(fold / "shots", fold / prediction).url)
    page.get_by_role("button", name="b", exact=True).click()
    expect(page.locator("#frame")).to_contain_text("of 7")
    expect(page.locator("#worst button").first).to_have_text("0.280 s")


@pytest.mark.parametrize("folder", ["shots/mast", "shots/diii-d-survey", "awkward/finite"])
def test_real_shots_show(page, show, data, folder):
    show(read_shot(data / folder, row=0))
    expect(page.locator(".section path.surface.truth")).to_be_visible()
