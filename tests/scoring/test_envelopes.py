import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from blindfit import InputError
from blindfit.machine import load_machine
from blindfit.scoring import envelope_from_wall, envelopes
from blindfit.scoring.envelopes import choose_envelope, write_envelope

MAST = load_machine("mast")


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A file that a server on loopback offers as MAST's official envelope."""
    path = tmp_path / "mast_envelope.npz"
    write_envelope(envelope_from_wall(MAST), path)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    digest = hashlib.sha256(path.read_bytes()).hexdigest()
    monkeypatch.setattr(envelopes, "OFFICIAL_URL", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(envelopes, "OFFICIAL", {"mast": (path.name, digest)})
    monkeypatch.setenv("BLINDFIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield path
    server.shutdown()
    server.server_close()
    thread.join()


def test_the_official_envelope_is_downloaded_once_and_again_if_damaged(served):
    assert choose_envelope(MAST).origin.startswith("official")
    (served.parent / "cache" / "envelopes" / served.name).write_bytes(b"damaged")
    assert choose_envelope(MAST).origin.startswith("official")
    served.unlink()
    assert choose_envelope(MAST).origin.startswith("official")


def test_no_other_envelope_stands_in_for_the_official_one(served):
    served.write_bytes(b"another file")
    with pytest.raises(InputError, match="hash is wrong"):
        choose_envelope(MAST)
    served.unlink()
    with pytest.raises(InputError, match=r"could not be downloaded.*--envelope FILE"):
        choose_envelope(MAST)


def test_other_machines_and_grids_are_built_from_their_truth(served):
    finer = MAST.grid.model_copy(update={"nr": 129})
    assert choose_envelope(MAST.model_copy(update={"name": "other"})) is None
    assert choose_envelope(MAST.model_copy(update={"grid": finer})) is None
    assert choose_envelope(MAST, ["truth"]) is None


def test_a_file_must_be_an_envelope_of_the_right_grid(served):
    with pytest.raises(InputError, match="on the grid of diii-d"):
        choose_envelope(load_machine("diii-d"), [served])
    served.write_text("text")
    with pytest.raises(InputError, match="not an envelope"):
        choose_envelope(MAST, [served])
