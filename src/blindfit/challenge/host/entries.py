"""Opening an entry by either route: predictions in its zip, or a pointer to a Hub dataset."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from blindfit.formats.archive import (
    MANIFEST,
    MAX_UPLOAD_BYTES,
    MAX_UPLOAD_ENTRIES,
    SUBMISSION_SUFFIXES,
    Member,
    Upload,
    open_upload,
)
from blindfit.runtime.errors import InputError
from blindfit.runtime.files import cache_folder, scratch_beside
from blindfit.scoring.request import Request
from blindfit.scoring.score import Score
from blindfit.shots.configs import CONFIGS

_POINTER = {
    "repo_id": (re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII), "OWNER/NAME"),
    "revision": (re.compile(r"[0-9a-f]{40}"), "the 40 digits of a commit"),
    "token": (re.compile(r"[\w-]{0,200}", re.ASCII), "a read-only token for that repository"),
}


@contextmanager
def open_entry(
    path: Path, configs: Collection[str], max_bytes: int = MAX_UPLOAD_BYTES
) -> Iterator[Upload]:
    """An upload. Where it is a pointer, those of `configs` that it points at are downloaded."""
    with open_upload(path, max_bytes) as upload:
        if not upload.is_pointer:
            yield upload
            return
    with scratch_beside(cache_folder() / "pointer") as folder:
        _download(upload, configs, max_bytes, folder)
        with open_upload(folder) as fetched:
            stated = {key: value for key, value in upload.manifest.items() if key not in _POINTER}
            members = {
                config: replace(member, name=f"{path}:{member.path.name}")
                for config, member in fetched.members.items()
            }
            yield Upload(upload.name, members, fetched.manifest | stated)


def score_entry(
    path: Path, options: Sequence[str], shots: Sequence[str], request: Request
) -> dict[str, Score]:
    """Score each `NAME=SHOTS` of an entry. Bare `shots` do for an entry of one config."""
    if options and shots:
        raise InputError(f"{shots[0]}: give either SHOTS or --config NAME=SHOTS, and not both.")
    locations: dict[str, list[str]] = {}
    for option in options:
        name, _, location = option.partition("=")
        if not name or not (location or name in CONFIGS):
            raise InputError(f"--config {option}: write NAME=SHOTS.")
        locations.setdefault(name, []).append(location or name)
    if path.suffix.lower() in SUBMISSION_SUFFIXES:
        if len(locations) > 1:
            raise InputError(
                f"{path}: it holds one config. Give one --config, or a zip of several."
            )
        return {name: request.score(path, where) for name, where in locations.items()}
    with open_entry(path, locations.keys() or CONFIGS.keys()) as upload:
        if not locations:
            if len(upload.members) != 1 or not shots:
                raise InputError(
                    f"{path}: {contents(upload)}. Give the shots of each with --config NAME=SHOTS."
                )
            locations = {name: list(shots) for name in upload.members}
        members = {name: member_of(upload, name) for name in locations}
        return {name: request.score(members[name], where) for name, where in locations.items()}


def member_of(upload: Upload, config: str) -> Member:
    if config not in upload.members:
        raise InputError(
            f"{upload.name}: it has no {config}.npz at its root; {contents(upload)}. "
            "Name each file after its config, and zip the files and not their folder."
        )
    return upload.members[config]


def contents(upload: Upload) -> str:
    if upload.members:
        return f"its configs are {', '.join(list(upload.members)[:6])}"
    return f"it holds {', '.join(map(repr, upload.others[:4])) or 'no predictions'}"


def _download(pointer: Upload, configs: Collection[str], max_bytes: int, folder: Path) -> None:
    from huggingface_hub import HfApi

    from blindfit.shots.hub_calls import patiently

    fields = {key: pointer.manifest.get(key) or "" for key in _POINTER}
    for key, (pattern, meaning) in _POINTER.items():
        if not (isinstance(fields[key], str) and pattern.fullmatch(fields[key])) or any(
            mark in fields["repo_id"] for mark in ("..", "--")
        ):
            raise InputError(f"{pointer.name}: in {MANIFEST}, {key} must be {meaning}.")
    repo, revision, token = fields.values()
    # With no token of its own, an entry must not borrow the host's login.
    api = HfApi(token=token or False)
    what, secrets = f"{pointer.name}: {repo}", [token] if token else []
    wanted = [MANIFEST, *(config + suffix for config in configs for suffix in SUBMISSION_SUFFIXES)]
    listing = partial(api.list_repo_tree, repo, repo_type="dataset", revision=revision)
    found = patiently(lambda: list(islice(listing(), MAX_UPLOAD_ENTRIES)), what, secrets)
    sizes = {
        file.path: file.size for file in found if hasattr(file, "size") and file.path in wanted
    }
    if sum(sizes.values()) > max_bytes:
        raise InputError(
            f"{what}: its files come to {sum(sizes.values()):,} bytes, over the limit of "
            f"{max_bytes:,}. Include only the predictions, as float32."
        )
    for name in sizes:
        fetch = partial(
            api.hf_hub_download,
            repo,
            name,
            repo_type="dataset",
            revision=revision,
            local_dir=folder,
        )
        patiently(fetch, what, secrets)
