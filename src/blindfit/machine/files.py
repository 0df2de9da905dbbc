"""Machine files: TOML in, TOML out."""

import tomllib
from functools import cache
from pathlib import Path

from blindfit.machine.description import Machine

BUILT_IN = ("diii-d", "mast")


def load_machine(name_or_file: str | Path | Machine) -> Machine:
    """A built-in machine by name, or the one that a TOML file describes."""
    if isinstance(name_or_file, Machine):
        return name_or_file
    if str(name_or_file).lower() in BUILT_IN:
        return _built_in(str(name_or_file).lower())
    return _read(Path(name_or_file))


@cache
def _built_in(name: str) -> Machine:
    return _read(Path(__file__).with_name(f"{name}.toml"))


def _read(path: Path) -> Machine:
    return Machine.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
