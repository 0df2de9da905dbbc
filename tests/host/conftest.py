import pytest

from blindfit.challenge.host.split import Plan, split_shots
from blindfit.runtime.parallel import Workers
from tests.scoring.maps import write_labelled


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labelled")
    write_labelled(folder, "diii-d", range(2, 12))
    write_labelled(folder, "mast", range(2, 8), first=20)
    return folder


@pytest.fixture(scope="session")
def benchmark(labelled, tmp_path_factory):
    """Each fold has three shots of each machine."""
    folder = tmp_path_factory.mktemp("benchmark")
    return split_shots([str(labelled)], folder, Plan("A <b>test</b>", held_out=0.6), Workers())
