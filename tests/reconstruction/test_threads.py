from concurrent.futures import ThreadPoolExecutor

import numpy as np

import blindfit
from blindfit.formats.predictions import visit_prediction


def test_threads_may_open_read_and_close_one_result_at_once(tmp_path):
    result, path = blindfit.reconstruct(blindfit.simulate_shot("mast", frames=3)), tmp_path / "r.nc"
    result.to_netcdf(path)

    def read(_):
        with visit_prediction(path) as prediction:
            return prediction.equilibria(0).q95

    with ThreadPoolExecutor(4) as pool:
        for q95 in pool.map(read, range(300)):
            np.testing.assert_allclose(q95, result.q95, rtol=1e-6)
