"""Model folders: a JSON record, arrays in safetensors, and no pickle."""

import hashlib
import json
import os
from contextlib import ExitStack
from pathlib import Path

import safetensors.numpy
from safetensors import SafetensorError

from blindfit.learning import baselines
from blindfit.learning.blend import Blended
from blindfit.learning.model import Model
from blindfit.learning.surrogate import CausalSurrogate, Surrogate
from blindfit.machine.files import machine_from_json
from blindfit.runtime.errors import InputError
from blindfit.runtime.files import atomic_path

FORMAT = 1
RECORD, WEIGHTS, MACHINE = "model.json", "weights.safetensors", "machine.json"
ONNX, ATTRIBUTIONS = "model.onnx", "shap.png"

RECIPES: dict[str, type[Model]] = {
    "default": Surrogate,
    "realtime": CausalSurrogate,
    "blended": Blended,
    "ridge": baselines.Ridge,
    "trees": baselines.Trees,
    "mlp": baselines.Mlp,
    "conv": baselines.Conv,
    "transformer": baselines.Transformer,
    "ridge-paired": baselines.PairedRidge,
    "portable": baselines.PortableRidge,
}


def load_model(folder: str | Path) -> Model:
    """The reconstructor that `blindfit train` saved in `folder`."""
    folder = Path(folder).expanduser()
    if not (folder / RECORD).is_file():
        raise InputError(f"{folder}: it has no {RECORD}. Name a folder that `blindfit train` made.")
    try:
        record = json.loads((folder / RECORD).read_bytes())
        if record["format"] > FORMAT:
            raise InputError(
                f"{folder}: the model is in format {record['format']}, and this version of "
                f"blindfit reads format {FORMAT}. Upgrade blindfit."
            )
        kind, weights = RECIPES[record["recipe"]], (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != record["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} is not the file that {RECORD} describes")
        machine = (folder / MACHINE).read_text(encoding="utf-8")
        arrays = safetensors.numpy.load(weights)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(
            f"{folder}: the model is damaged ({type(error).__name__}: {error}). "
            "Copy the whole folder again, or retrain."
        ) from None
    return kind(machine_from_json(machine, str(folder / MACHINE)), arrays, record)


def check_destination(folder: Path) -> None:
    """Refuse, before any work, a place that holds something other than an earlier model."""
    if folder.exists() and not (
        folder.is_dir() and (_is_model(folder) or not any(folder.iterdir()))
    ):
        raise InputError(f"{folder}: it exists and is not a model. Choose a new or empty folder.")
    check_writable(folder)


def check_writable(folder: Path) -> None:
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{folder}: nothing can be written in {nearest}. Choose another folder.")


def save_model(model: Model, folder: Path, extras: dict[str, bytes]) -> None:
    """Write a new folder whole. In an earlier model's, replace its files and leave any others."""
    weights = safetensors.numpy.save({k: v.copy(order="C") for k, v in model.arrays.items()})
    record = {"format": FORMAT, "weights_sha256": hashlib.sha256(weights).hexdigest()}
    files = extras | {
        WEIGHTS: weights,
        MACHINE: model.machine.model_dump_json().encode(),
        RECORD: json.dumps(record | model.record, indent=1).encode(),
    }
    with ExitStack() as finish:
        # No file takes its place until all are written.
        place = folder if folder.exists() else finish.enter_context(atomic_path(folder))
        for name, content in files.items():
            finish.enter_context(atomic_path(place / name)).write_bytes(content)
    for name in {ONNX, ATTRIBUTIONS} - files.keys():
        (folder / name).unlink(missing_ok=True)


def _is_model(folder: Path) -> bool:
    try:
        return "weights_sha256" in json.loads((folder / RECORD).read_bytes())
    except (OSError, ValueError, TypeError):
        return False
