"""How well exported G-EQDSK files agree with themselves, and how fast they are written.

python benchmarks/exports.py DATA
"""

import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from contourpy import contour_generator
from freeqdsk import geqdsk
from matplotlib.path import Path as Polygon
from scipy.constants import mu_0
from scipy.interpolate import RectBivariateSpline

from blindfit.formats.export import export
from blindfit.reconstruction.outputs import reconstruct_to_file
from blindfit.reconstruction.single import Settings
from blindfit.runtime.parallel import Workers
from blindfit.shots.sources import find_shots


def audit(g, psi_n=(0.2, 0.5, 0.8, 0.95)):
    """A COCOS 1 file's current and q, over those of its own flux and F. It uses nothing of ours."""
    r, z = g.r_grid[:, 0], g.z_grid[0]
    spline = RectBivariateSpline(r, z, g.psi, kx=5, ky=5)

    def field_along(line):
        (r, z), step = (line[1:] + line[:-1]).T / 2, np.diff(line, axis=0)
        return r, np.stack([spline.ev(r, z, dy=1), -spline.ev(r, z, dx=1)], 1) / r[:, None], step

    radius, field, step = field_along(np.column_stack([g.rbdry, g.zbdry]))
    anticlockwise = np.sign(np.sum(radius * step[:, 1]))
    # φ points into the (R, Z) plane, so its positive circuit there is clockwise.
    current = -anticlockwise * np.sum(field * step) / mu_0

    r, z = np.linspace(r[0], r[-1], 300), np.linspace(z[0], z[-1], 400)
    contours, steps, ratios = contour_generator(r, z, spline(r, z).T), np.linspace(0, 1, g.nx), []
    for level in psi_n:
        lines = contours.lines(g.simagx + level * (g.sibdry - g.simagx))
        closed = (line for line in lines if (line[0] == line[-1]).all())
        line = next(line for line in closed if Polygon(line).contains_point((g.rmagx, g.zmagx)))
        radius, field, step = field_along(line)
        turns = np.sum(np.hypot(*step.T) / (radius**2 * np.hypot(*field.T))) / (2 * np.pi)
        q = np.sign(current) * np.interp(level, steps, g.fpol) * turns
        ratios.append(np.interp(level, steps, g.qpsi) / q)
    return g.cpasma / current, np.array(ratios)


def main(data):
    print("| Shots | Frames | Current, worst | q, worst | Export, a frame | FreeQDSK, a frame |")
    print("|---|---|---|---|---|---|")
    for name in ("mast", "diii-d-survey", "diii-d-series"):
        with tempfile.TemporaryDirectory() as folder:
            result, output = Path(folder, "result.nc"), Path(folder, "g")
            reconstruct_to_file(find_shots(data / "shots" / name), result, Settings(), Workers(1))
            export(result, "geqdsk", Path(folder, "warm"), workers=Workers(1))
            started = time.process_time()
            frames = export(result, "geqdsk", output, workers=Workers(1)).frames
            ours = (time.process_time() - started) / frames
            files = [geqdsk.read(io.StringIO(file.read_text())) for file in output.iterdir()]
        started = time.process_time()
        for g in files[:20]:
            geqdsk.write(g, io.StringIO())
        theirs = (time.process_time() - started) / len(files[:20])
        audits = [audit(g) for g in files if g.nbdry]
        current, q = (np.abs(np.array(ratios) - 1).max() for ratios in zip(*audits, strict=True))
        times = f"{ours * 1e3:.1f} ms | {theirs * 1e3:.1f} ms"
        print(f"| `{name}` | {len(audits)} | {current:.2%} | {q:.2%} | {times} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
