import io
import zipfile

import netCDF4
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blindfit import InputError
from blindfit.formats.archive import open_upload
from blindfit.formats.submission import open_submission, write_submission

ARRAYS = np.arange(40.0).reshape(2, 4, 5), np.array([3.0, np.nan]), np.array([1.0, 2.0])


def write(path):
    with write_submission(path, netcdf=path.suffix == ".nc") as writer:
        writer.skip()
        writer.add(*ARRAYS)
        writer.skip()
    return path


def zipped(path, files, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("suffix", [".npz", ".nc"])
@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_round_trip_through_an_upload(tmp_path, suffix, compression):
    content = write(tmp_path / f"a{suffix}").read_bytes()
    assert write(tmp_path / f"b{suffix}").read_bytes() == content
    files = {"manifest.json": '{"harmonization": "x"}', f"fold{suffix}": content, "notes.txt": ""}
    with (
        open_upload(zipped(tmp_path / "upload.zip", files, compression)) as upload,
        open_submission(upload.members["fold"]) as submission,
    ):
        assert (upload.manifest, upload.others) == ({"harmonization": "x"}, ("notes.txt",))
        assert (len(submission), submission.partial) == (3, True)
        assert submission.arrays(0) == submission.arrays(99) == (None, None, None)
        for found, expected in zip(submission.arrays(1), ARRAYS, strict=True):
            np.testing.assert_array_equal(found, expected.astype(np.float32), strict=True)


def test_numpy_reads_what_is_written(tmp_path):
    with np.load(write(tmp_path / "a.npz")) as file:
        assert list(file) == ["shot_0001_psirz", "shot_0001_q95", "shot_0001_betaN"]


def test_netcdf_grouped_by_shot_and_with_fill_values(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        group = file.createGroup("shot_0000")
        group.createDimension("time", 2)
        group.createVariable("q95", "f4", ("time",))[0] = 3
    with open_submission(tmp_path / "a.nc") as submission:
        np.testing.assert_array_equal(submission.arrays(0).q95, [3, np.nan])


def test_a_failed_write_leaves_the_old_file(tmp_path):
    before = write(tmp_path / "a.npz").read_bytes()
    with pytest.raises(KeyboardInterrupt), write_submission(tmp_path / "a.npz"):
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_pickles_and_impossible_shapes_are_refused_unread(tmp_path):
    np.savez(tmp_path / "pickled.npz", shot_0000_q95=np.array([{}]))
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
    np.lib.format.write_array_header_1_0(header, fields)
    zipped(tmp_path / "huge.npz", {"shot_0000_q95.npy": header.getvalue()})
    for name, cause in (("pickled", "pickled objects"), ("huge", "too short")):
        with open_submission(tmp_path / f"{name}.npz") as s, pytest.raises(InputError, match=cause):
            s.arrays(0)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"../fold.npz": ""}, "leads out"),
        ({"/fold.npz": ""}, "leads out"),
        ({"a\\..\\..\\fold.npz": ""}, "leads out"),
        ({"fold.npz": bytes(2000)}, "over the limit"),
        ({"fold.npz": "", "fold.nc": ""}, "Keep one"),
        ({"manifest.json": "[1"}, "not a JSON object"),
    ],
)
def test_bad_uploads_are_refused(tmp_path, files, cause):
    path = zipped(tmp_path / "upload.zip", files, zipfile.ZIP_DEFLATED)
    with pytest.raises(InputError, match=cause), open_upload(path, max_bytes=1000):
        pass


@given(st.integers(0, 10**6))
def test_a_damaged_file_reads_rightly_or_is_refused(tmp_path_factory, seed):
    path, random = write(tmp_path_factory.mktemp("damaged") / "a.npz"), np.random.default_rng(seed)
    content = np.fromfile(path, np.uint8)
    content[random.integers(len(content), size=2)] = random.integers(256, size=2)
    content.tofile(path)
    try:
        with open_submission(path) as submission:
            psi = submission.arrays(1).psi
    except InputError as error:
        assert str(path) in str(error)
    else:
        assert psi is None or np.array_equal(psi, ARRAYS[0])
