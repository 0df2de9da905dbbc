"""Entries of known quality, made by spoiling the truth."""

import json
import zipfile

import numpy as np

from blindfit.formats.submission import write_npz
from blindfit.shots.sources import read_truth


def write_entry(path, reference, home=0.0, away=0.0, **manifest):
    """`home` and `away` are each machine's relative noise, and None leaves it out."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        for config, noise in zip(reference.index.configs, (home, away), strict=True):
            if noise is not None:
                with archive.open(f"{config}.npz", "w") as member, write_npz(member) as writer:
                    for truth in map(read_truth, reference.fold(config).references):
                        arrays = (truth.psi, truth.q95, truth.beta_n)
                        writer.add(*(x * random.normal(1, noise, x.shape) for x in arrays))
    return path


def files_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def unzip(path, folder):
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
    return folder
