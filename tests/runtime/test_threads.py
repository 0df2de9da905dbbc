from threadpoolctl import threadpool_info, threadpool_limits

import blindfit
from blindfit.physics.fit import fit


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_a_reconstruction_runs_on_one_blas_thread_and_gives_them_back():
    shot, seen = blindfit.simulate_shot("mast", frames=2), []

    def watching(measurements):
        seen.append(blas_threads())
        return fit(measurements)

    with threadpool_limits(2):
        blindfit.reconstruct(shot, model=watching)
        assert seen == [{1}]
        assert blas_threads() == {2}
