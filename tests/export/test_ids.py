import numpy as np
import pytest

from blindfit.formats.export import export
from blindfit.runtime.arrays import MU0

imas = pytest.importorskip("imas")


@pytest.mark.parametrize(("ip_sign", "bt_sign"), [(1, -1), (-1, -1)])
def test_the_ids_is_valid_and_in_cocos_17(tmp_path, solovev, ip_sign, bt_sign):
    result = solovev.write(tmp_path / "result.nc", ip_sign, bt_sign, times=(-0.1, 0.1))
    export(result, "imas", tmp_path / "ids.nc")
    with imas.DBEntry(str(tmp_path / "ids.nc"), "r") as entry:
        ids = entry.get("equilibrium")
    ids.validate()
    assert list(ids.code.output_flag) == [-8, 0]
    frame = ids.time_slice[1]
    # The flux through a disc, upward, which peaks on the axis of an anticlockwise current.
    assert pytest.approx(2 * np.pi * ip_sign * solovev.psi) == frame.profiles_2d[0].psi.value.T
    assert frame.global_quantities.ip.value == pytest.approx(ip_sign * solovev.ip, rel=0.005)
    assert np.sign(frame.global_quantities.q_95) == ip_sign * bt_sign
    assert np.sign(ids.vacuum_toroidal_field.b0[1]) == np.sign(frame.profiles_1d.f[0]) == bt_sign
    profiles = frame.profiles_1d
    slope = np.gradient(profiles.pressure.value, profiles.psi.value)
    assert profiles.dpressure_dpsi.value == pytest.approx(slope, rel=0.01)
    # The Data Dictionary's definition, with the field at r0. Solov'ev's pressure is linear in ψ.
    r, edge = solovev.machine.grid.r, frame.boundary.psi / (2 * np.pi * ip_sign)
    height = solovev.psi - edge
    pressure = np.average(solovev.p_prime * height, weights=r * (height > 0))
    field, minor = abs(ids.vacuum_toroidal_field.b0[1]), frame.boundary.minor_radius
    expected = 100 * (2 * MU0 * pressure / field**2) * minor * field / (solovev.ip / 1e6)
    assert frame.global_quantities.beta_tor_norm.value == pytest.approx(expected, rel=0.01)


def test_a_folder_gets_a_file_for_each_shot(tmp_path, solovev):
    export(solovev.write(tmp_path / "result.nc", names=("a", "b")), "imas", tmp_path / "ids")
    assert sorted(file.name for file in (tmp_path / "ids").iterdir()) == ["a.nc", "b.nc"]
