"""Outputs that appear whole or not at all, and the cache folder."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Where downloads and derived tables live. ``BLINDFIT_CACHE`` moves it."""
    return Path(os.environ.get("BLINDFIT_CACHE") or platformdirs.user_cache_dir("blindfit"))


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a hidden path beside `target`; the file or folder made there then takes its place.

    A folder never replaces one that has something in it: that raises `OSError`.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.parent / f".{target.name}.{uuid.uuid4().hex[:8]}.part"
    try:
        yield draft
        draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink(missing_ok=True)
