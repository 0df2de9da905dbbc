import json
import logging
import zipfile

import pytest

from blindfit.challenge.submit.check import check_submission
from blindfit.challenge.submit.push import push_submission
from blindfit.runtime.errors import InputError

REPO, LOGIN, READER = "ada/entry", "hf_" + "L" * 34, "hf_" + "R" * 34
READ = ["repo.content.read"]


@pytest.fixture(autouse=True)
def logged_in(hub, monkeypatch):
    hub.add_token(LOGIN)
    hub.add_token(READER, "fineGrained", {REPO: READ, "ada": []})
    monkeypatch.setenv("HF_TOKEN", LOGIN)


def uploaded(hub):
    return any("/commit/" in path or method == "PUT" for method, path, _ in hub.requests)


def test_push_uploads_privately_and_shows_no_token(cli, hub, built, tmp_path, monkeypatch):
    monkeypatch.setenv("BLINDFIT_READ_TOKEN", READER + "\n")
    monkeypatch.setenv("HF_HUB_VERBOSITY", "debug")
    hub.refusals = [429]
    done = cli("submit", "push", built, "--repo", REPO, cwd=tmp_path)
    assert all(token not in done.stdout + done.stderr for token in (LOGIN, READER))
    repo, pointer = hub.repos[REPO], tmp_path / "pointer.zip"
    with zipfile.ZipFile(pointer) as archive, zipfile.ZipFile(built) as source:
        assert archive.namelist() == ["manifest.json"]
        expected = {
            "repo_id": REPO,
            "revision": repo.head,
            "token": READER,
            "harmonization": "none",
        }
        assert json.loads(archive.read("manifest.json")) == expected
        assert all(repo.commits[repo.head][name] == source.read(name) for name in source.namelist())
    assert repo.private
    assert pointer.stat().st_mode & 0o077 == 0
    assert list(tmp_path.iterdir()) == [pointer]


def test_an_earlier_submission_does_not_leak_into_this_one(hub, built, tmp_path):
    hub.add_repo(REPO, {"mast_public_test.nc": b"old", "notes.npz": b"mine"}, private=True)
    commit = push_submission(built, REPO, tmp_path / "p.zip", lambda: READER)
    names = sorted(hub.repos[REPO].commits[commit])
    assert names == ["diii_d_public_test.npz", "manifest.json", "mast_public_test.npz", "notes.npz"]


def test_a_public_repository_is_refused(hub, built, tmp_path):
    hub.add_repo(REPO, {})
    with pytest.raises(InputError, match="is public"):
        push_submission(built, REPO, tmp_path / "p.zip", lambda: READER)
    assert not uploaded(hub) and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("grant", "message"),
    [
        ({"role": "write"}, "can write"),
        ({"role": "read"}, "not fine-grained"),
        ({"scopes": {REPO: [*READ, "repo.write"]}}, "not read-only"),
        ({"scopes": {REPO: READ, "ada/other": READ}}, "ada/other"),
        ({"scopes": {"ada": READ}}, "permissions on the dataset ada"),
        ({"scopes": {REPO: READ}, "global": ["inference.serverless.write"]}, "beyond"),
        ({"scopes": {REPO: READ}, "canReadGatedRepos": True}, "beyond"),
        ({"scopes": {}}, "cannot read"),
        (None, "not accepted"),
    ],
)
def test_a_token_that_could_do_more_is_refused(hub, built, tmp_path, caplog, grant, message):
    token = "hf_" + "X" * 34
    if grant:
        hub.add_token(token, **{"role": "fineGrained"} | grant)
    with caplog.at_level(logging.DEBUG), pytest.raises(InputError, match=message) as refusal:
        push_submission(built, REPO, tmp_path / "p.zip", lambda: token)
    assert token not in str(refusal.value) + caplog.text
    assert not uploaded(hub) and not list(tmp_path.iterdir())


def test_push_needs_a_login_and_spares_the_submission(hub, built, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="not a pointer"):
        push_submission(built, REPO, built, lambda: READER)
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(InputError, match="hf auth login"):
        push_submission(built, REPO, tmp_path / "p.zip", lambda: READER)


def test_a_token_given_in_place_of_a_file_is_not_shown(cli, built, tmp_path):
    failed = cli(
        "submit", "push", built, "--repo", REPO, "--token-file", READER, code=2, cwd=tmp_path
    )
    assert "--token-file" in failed.stderr and READER not in failed.stderr


def test_check_follows_a_pointer_and_judges_its_token(hub, built, configs, tmp_path):
    push_submission(built, REPO, pointer := tmp_path / "p.zip", lambda: READER)
    findings = check_submission(pointer, configs)
    assert (findings.faults, findings.passed) == ([], check_submission(built, configs).passed)
    with zipfile.ZipFile(pointer) as archive:
        manifest = json.loads(archive.read("manifest.json"))
    with zipfile.ZipFile(pointer, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest | {"token": LOGIN}))
    (fault,) = check_submission(pointer, configs).faults
    assert "can write" in fault and LOGIN not in fault
