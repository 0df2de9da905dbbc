"""A scene as the page receives it: one deflated block, which web/decode.js reads.

The block is the length of a JSON document, the document, and the arrays to which it points.
"""

import json
import zlib
from typing import Any

import numpy as np

from blindfit.equilibria import Equilibria
from blindfit.runtime.arrays import Floats
from blindfit.runtime.errors import InputError
from blindfit.viewer import palette, quantities, shapes
from blindfit.viewer.scene import Scene

# Finer maps and outlines are thinned, so that a page's size does not depend on the grid. The
# boundary, axis, X-points and errors are still those of the full map.
MAX_NODES = 65
MAX_VERTICES = 128
MAX_CHANNELS = 400
# Browsers cannot open a file of much more.
MAX_FRAMES = 20_000

_SHAPE = {
    "kappa": "κ",
    "tri_top": "δ_top",
    "tri_bot": "δ_bot",
    "li": "l_i",
    "volume": "V (m³)",
}
_MISSING = 65535


def pack_scene(scene: Scene) -> bytes:
    if len(scene.time) > MAX_FRAMES:
        raise InputError(
            f"{scene.name}: it has {len(scene.time):,} frames, and a page holds {MAX_FRAMES:,}. "
            "Reconstruct fewer with --times, and give that result as --prediction."
        )
    machine, traces = scene.machine, quantities.traces(scene)
    grid = machine.grid
    return pack(
        {
            "name": scene.name,
            "notes": scene.notes,
            "time": scene.time.tolist(),
            "clock": scene.clock,
            "first": scene.typical_frame(),
            "flags": [scene.flags(frame) for frame in range(len(scene.time))],
            "flagged": quantities.flagged_spans(scene),
            "style": {
                "colours": palette.COLOURS,
                "difference": palette.DIFFERENCE_SCALE,
                "current": palette.CURRENT_SCALE,
                "levels": shapes.INNER_LEVELS + shapes.OUTER_LEVELS,
                "sigmas": shapes.SIGMAS,
                "maxFlux": quantities.MAX_FLUX_SHOWN,
            },
            "machine": {
                "name": machine.source,
                "extent": shapes.machine_extent(machine),
                "grid": grid.model_dump() | dict(zip(("nz", "nr"), _nodes(scene), strict=True)),
                "wall": shapes.wall_outline(machine).ravel(),
                "passive": shapes.conductor_outlines(machine.passive),
                "circuits": [
                    {
                        "name": circuit.name,
                        "outlines": shapes.conductor_outlines(circuit.conductors),
                    }
                    for circuit in machine.circuits
                ],
            },
            "loads": quantities.coil_loads(scene),
            "layers": [_layer(scene, role, layer) for role, layer in scene.layers.items()],
            "differenceLimit": quantities.difference_limit(scene) if scene.compared else None,
            "span": quantities.time_limits(traces),
            "traces": [
                trace._asdict() | {"series": [series._asdict() for series in trace.series]}
                for trace in traces
            ],
            "measures": [measure._asdict() for measure in quantities.measures(scene)],
            "thomson": _thomson(scene),
        }
    )


def _nodes(scene: Scene) -> tuple[int, int]:
    return min(scene.machine.grid.nz, MAX_NODES), min(scene.machine.grid.nr, MAX_NODES)


def _layer(scene: Scene, role: str, layer: Equilibria) -> dict[str, Any]:
    boundary = shapes.points_of(layer, "boundary")
    stride = -(-boundary.shape[1] // MAX_VERTICES)
    return {
        "role": role,
        "psi": shapes.resample(layer.psi, *_nodes(scene)),
        "limits": shapes.flux_limits(layer),
        "axis": shapes.points_of(layer, "axis"),
        "xpoints": shapes.points_of(layer, "xpoint"),
        "boundary": boundary[:, ::stride],
        "band": [edge[:, ::stride] for edge in shapes.boundary_band(layer) or ()],
        "shape": {symbol: layer.details[key] for key, symbol in _SHAPE.items()},
    }


def _thomson(scene: Scene) -> dict[str, Any] | None:
    thomson = quantities.profiles(scene)
    if thomson is None:
        return None
    kept = slice(None, None, -(-len(thomson.channels) // MAX_CHANNELS))
    return {
        "channels": thomson.channels[kept].ravel(),
        "quantities": [q._asdict() | {"values": q.values[:, kept]} for q in thomson.quantities],
        "positions": [
            {"axis": axis, "places": places[kept], "limits": quantities.limits_of(places)}
            for axis, places in thomson.positions.items()
        ],
        "psiN": {role: np.clip(flux[:, kept], -1, 2) for role, flux in thomson.psi_n.items()},
    }


def pack(document: Any) -> bytes:
    """Vectors travel as float32. Larger arrays travel by rows, in 16 bits of each row's range."""
    body = bytearray()

    def store(data: bytes) -> int:
        start = len(body)
        body.extend(data + bytes(-len(data) % 4))
        return start

    def point_to(array: Floats) -> dict[str, Any]:
        with np.errstate(over="ignore"):
            values = np.asarray(array, "<f4")
        if values.ndim == 1:
            return {"$vector": store(values.tobytes()), "length": len(values)}
        rows = values.reshape(len(values), int(np.prod(values.shape[1:])))
        low, step, codes = _quantise(rows)
        return {"$rows": store(codes.tobytes()), "width": rows.shape[1], "low": low, "step": step}

    header = json.dumps(document, default=point_to, allow_nan=False).encode()
    header += b" " * (-len(header) % 4)
    return zlib.compress(len(header).to_bytes(4, "little") + header + body, level=1)


def _quantise(rows: Floats) -> tuple[Floats, Floats, Any]:
    """Each row's least value and step, and its codes' second differences, which deflate well."""
    finite = np.isfinite(rows)
    values = np.where(finite, rows, np.nan).astype(float)
    low = np.fmin.reduce(values, axis=1, initial=np.nan)
    step = (np.fmax.reduce(values, axis=1, initial=np.nan) - low) / (_MISSING - 1)
    scaled = (values - low[:, None]) / np.where(step > 0, step, 1)[:, None]
    codes = np.where(finite, scaled.round(), _MISSING).astype("<u2")
    return low, step, np.diff(np.pad(codes, ((0, 0), (2, 0))), n=2, axis=1)
