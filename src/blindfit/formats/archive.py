"""The challenge's upload: a zip that holds one submission per config, and a manifest.

Uploads come from strangers. Nothing is unpacked before every entry's name and size have been
checked, and no name from the archive is ever used as a path.
"""

import errno
import io
import json
import shutil
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any

from blindfit.runtime.errors import InputError
from blindfit.runtime.files import NO_ROOM, cache_folder, scratch_beside

MANIFEST = "manifest.json"
MAX_MANIFEST_BYTES = 4 << 20
MAX_UPLOAD_BYTES = 64 << 30
MAX_UPLOAD_ENTRIES = 1000
SUBMISSION_SUFFIXES = (".npz", ".nc")

_DAMAGE = (
    EOFError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    struct.error,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class Member:
    """A file, or the `span` (offset, size) of one that holds another. `name` is for messages."""

    path: Path
    name: str
    span: tuple[int, int] | None = None

    def open(self) -> IO[bytes]:
        return (
            io.BufferedReader(_Span(self.path, *self.span)) if self.span else self.path.open("rb")
        )


@dataclass(frozen=True)
class Upload:
    """`members` is keyed by config name. `others` names the files that are neither."""

    name: str
    members: dict[str, Member]
    manifest: dict[str, Any]
    others: tuple[str, ...] = ()

    @property
    def is_pointer(self) -> bool:
        """Whether the predictions are in the Hub dataset that the manifest names."""
        return not self.members and "repo_id" in self.manifest


@contextmanager
def open_upload(path: Path, max_bytes: int = MAX_UPLOAD_BYTES) -> Iterator[Upload]:
    """Open an upload, zipped or already unzipped into a folder.

    An `.npz` stored without compression is read where it lies. Other members are unpacked into the
    cache folder until the block ends.
    """
    if path.is_dir():
        yield _folder_upload(path)
        return
    if not path.exists():
        raise InputError(f"{path}: there is no such file. Check the path.")
    with scratch_beside(cache_folder() / "upload") as scratch:
        with refusing_damage(str(path), "a zip"), zipfile.ZipFile(path) as archive:
            upload = _zip_upload(path, archive, scratch, max_bytes)
        yield upload


def zip_entry(name: str) -> zipfile.ZipInfo:
    """An entry with no trace of when or where it was written."""
    entry = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
    entry.create_system = 3
    entry.external_attr = 0o100644 << 16
    return entry


def check_entries(name: str, entries: list[zipfile.ZipInfo], max_bytes: int) -> None:
    """Refuse escaping paths, links, repeated names, odd compression and an absurd unpacked size."""
    seen = set()
    for entry in entries:
        fault = _fault(entry) or ("appears twice" if entry.filename in seen else "")
        if fault:
            raise InputError(
                f"{name}: the entry {entry.filename[:200]!r} {fault}. "
                "Make an ordinary zip, with the files at its root."
            )
        seen.add(entry.filename)
    size = sum(entry.file_size for entry in entries)
    if size > max_bytes:
        raise InputError(
            f"{name}: it unpacks to {size:,} bytes, over the limit of {max_bytes:,}. "
            "Include only the predictions, as float32."
        )


@contextmanager
def refusing_damage(name: str, kind: str) -> Iterator[None]:
    """Turn whatever a library makes of a damaged file into one message."""
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno in (errno.EACCES, *NO_ROOM):
            raise
        raise InputError(
            f"{name}: cannot be read as {kind} ({str(error)[:200]}). Write or download it again."
        ) from None


def _fault(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if any(mark in name for mark in "/\\:") or name == "..":
        path = PureWindowsPath(name)
        if path.anchor or ".." in path.parts:
            return "has a path that leads out of the archive"
    if entry.external_attr >> 28 == 0o12:
        return "is a link"
    if entry.flag_bits & 1:
        return "is encrypted"
    # Python cannot bound the memory that the other methods take.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "is compressed by a method other than deflate"
    return ""


def _zip_upload(path: Path, archive: zipfile.ZipFile, scratch: Path, max_bytes: int) -> Upload:
    entries = archive.infolist()
    if len(entries) > MAX_UPLOAD_ENTRIES:
        raise InputError(
            f"{path}: it has {len(entries)} entries, over the limit of {MAX_UPLOAD_ENTRIES}. "
            "Zip one CONFIG.npz for each machine, and nothing else."
        )
    check_entries(str(path), entries, max_bytes)
    names = [entry.filename for entry in entries if not entry.is_dir()]
    configs, others = _sort_names(str(path), names)
    members = {}
    for config, name in configs.items():
        entry, label = archive.getinfo(name), f"{path}:{name}"
        if entry.compress_type == zipfile.ZIP_STORED and name.lower().endswith(".npz"):
            members[config] = Member(path, label, (_data_offset(path, entry), entry.file_size))
        else:
            members[config] = Member(scratch / str(len(members)), label)
            with archive.open(entry) as packed, members[config].path.open("wb") as unpacked:
                shutil.copyfileobj(packed, unpacked, 1 << 20)
    manifest = _manifest(str(path), archive.open(MANIFEST)) if MANIFEST in names else {}
    return Upload(str(path), members, manifest, others)


def _folder_upload(folder: Path) -> Upload:
    paths = sorted(folder.iterdir())
    for path in paths:
        if path.is_symlink():
            raise InputError(
                f"{path}: is a link, which is not followed. Put the file itself there."
            )
    names = [path.name + ("/" if path.is_dir() else "") for path in paths]
    configs, others = _sort_names(str(folder), names)
    members = {config: Member(folder / n, str(folder / n)) for config, n in configs.items()}
    manifest = _manifest(str(folder), (folder / MANIFEST).open("rb")) if MANIFEST in names else {}
    return Upload(str(folder), members, manifest, others)


def _sort_names(upload: str, names: list[str]) -> tuple[dict[str, str], tuple[str, ...]]:
    """The submission of each config, and the names of the other files."""
    configs: dict[str, str] = {}
    others = []
    for name in names:
        path = PurePosixPath(name)
        if name == MANIFEST or name.startswith((".", "__MACOSX/")):
            continue
        if "/" in name or path.suffix.lower() not in SUBMISSION_SUFFIXES:
            others.append(name)
        elif configs.setdefault(path.stem, name) != name:
            raise InputError(f"{upload}: holds both {configs[path.stem]} and {name}. Keep one.")
    return configs, tuple(others)


def _manifest(upload: str, stream: IO[bytes]) -> dict[str, Any]:
    with stream:
        text = stream.read(MAX_MANIFEST_BYTES)
    try:
        manifest = json.loads(text)
    except (ValueError, RecursionError):
        manifest = None
    if not isinstance(manifest, dict):
        raise InputError(
            f"{upload}: {MANIFEST} is not a JSON object of under {MAX_MANIFEST_BYTES >> 20} MiB. "
            "Correct it, or leave it out."
        )
    return manifest


def _data_offset(path: Path, entry: zipfile.ZipInfo) -> int:
    """Where an entry's bytes begin: after its 30-byte local header, name and extra field."""
    with path.open("rb") as stream:
        stream.seek(entry.header_offset + 26)
        lengths: tuple[int, int] = struct.unpack("<HH", stream.read(4))
    return entry.header_offset + 30 + sum(lengths)


class _Span(io.RawIOBase):
    """Part of a file, seen as a whole one."""

    def __init__(self, path: Path, offset: int, size: int) -> None:
        self._file = path.open("rb", buffering=0)
        self._offset, self._size = offset, size
        self._file.seek(offset)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        position += (0, self._file.tell() - self._offset, self._size)[whence]
        if position < 0:
            raise OSError("seek before the start")
        return self._file.seek(self._offset + position) - self._offset

    def readinto(self, buffer: Any) -> int:
        left = max(0, self._offset + self._size - self._file.tell())
        return self._file.readinto(memoryview(buffer)[:left]) or 0

    def close(self) -> None:
        self._file.close()
        super().close()
