"""A real scheduler and real worker processes, on loopback."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from blindfit.runtime import cluster
from blindfit.runtime.errors import InputError
from blindfit.runtime.files import sha256_of
from blindfit.runtime.parallel import Workers, map_shots

pytest.importorskip("distributed")


@contextmanager
def running(*arguments, **options):
    command = [sys.executable, "-m", *map(str, arguments)]
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


@contextmanager
def dask(folder, workers):
    """The scheduler's address and process, and each worker's process. They work in `folder`."""
    file = folder / "scheduler.json"
    quiet = {"cwd": folder, "stderr": subprocess.DEVNULL}
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    local += ["--scheduler-file", file]
    with ExitStack() as stack:
        scheduler = stack.enter_context(running("dask", "scheduler", "--port", 0, *local, **quiet))
        worker = ["dask", "worker", "--nthreads", 1, "--no-nanny", "--local-directory", folder]
        started = [stack.enter_context(running(*worker, *local, **quiet)) for _ in range(workers)]
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        yield json.loads(file.read_text())["address"], scheduler, started


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    log = tmp_path_factory.mktemp("dask") / "log"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOY_LOG", str(log))
        with dask(log.parent, workers=2) as (address, _, workers):
            patch.delenv("TOY_LOG")
            yield address, workers, log


def test_a_worker_killed_in_mid_run_changes_nothing(shared, command, built, tmp_path):
    address, workers, log = shared
    stall = log.with_name("log.stall5")
    stall.touch()

    def solvers():
        lines = log.read_text().splitlines() if log.exists() else []
        return [int(line.split()[1]) for line in lines if line.startswith("5 ")]

    with running("blindfit", *command, "--scheduler", address, cwd=tmp_path) as build:
        (victim,) = wait_for(solvers)
        assert victim in [worker.pid for worker in workers]
        os.kill(victim, signal.SIGKILL)
        stall.unlink()
        assert build.wait(120) == 0
    assert len(set(solvers())) == 2
    assert (tmp_path / "submission.zip").read_bytes() == built.read_bytes()


def test_every_command_gives_what_a_local_run_does(cli, shared, tmp_path):
    pytest.importorskip("sklearn")
    results = []
    for name, option in (("local", "--jobs=1"), ("cluster", f"--scheduler={shared[0]}")):
        folder = tmp_path / name
        folder.mkdir()
        run = partial(cli, cwd=folder, env=os.environ | {"BLINDFIT_CACHE": str(folder / "cache")})
        run("simulate", "mast", "-o", "shots", "--shots", 3, "--frames", 12, option)
        run("reconstruct", "shots", "-o", "out.npz", option)
        run("train", "shots", "-o", "model", "--recipe", "ridge", option)
        score = run("score", "out.npz", "shots", "--envelope", "truth", "--json", option)
        files = [*sorted(folder.glob("shots/*")), folder / "out.npz"]
        files.append(folder / "model" / "weights.safetensors")
        results.append([score.stdout, *map(sha256_of, files)])
    assert results[0] == results[1]


def test_errors_come_back_in_their_place(shared):
    outcomes = list(map_shots(int, ["1", "x", "3"], Workers(scheduler=shared[0])))
    assert [outcome.value for outcome in outcomes] == [1, None, 3]
    assert str(outcomes[1].error).startswith("x: ValueError")


def test_a_scheduler_that_goes_away_is_one_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 1)
    with dask(tmp_path, workers=1) as (address, scheduler, _):
        outcomes = map_shots(time.sleep, [0] + [0.2] * 50, Workers(scheduler=address))
        next(outcomes)
        scheduler.kill()
        with pytest.raises(InputError, match="went away"):
            list(outcomes)
        with pytest.raises(InputError, match="no Dask scheduler answers"):
            list(map_shots(abs, [1], Workers(scheduler=address)))
