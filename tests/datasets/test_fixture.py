import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import needs_program
from vuleval.core.errors import UsageError
from vuleval.datasets.fixture import fixture_claims, fixture_repository
from vuleval.datasets.sources.messages import fixed_cves
from vuleval.system.git.repository import Repository

PROJECTS = [f"synthetic:{name}" for name in ("beacond", "knobs", "pixmill", "satchel")]


def test_claims_are_the_commits_whose_messages_name_a_cve():
    claims = fixture_claims()
    mined, merges = set(), 0
    for repo in PROJECTS:
        with Repository(fixture_repository(repo)) as repository:
            for commit, message in repository.search_messages("CVE"):
                mined.add((repo, commit, fixed_cves(message)))
                merges += len(repository.commit(commit).parents) == 2
    assert {(claim.repo, claim.revision, claim.cves) for claim in claims} == mined
    assert (len(claims), merges) == (42, 1)
    assert all(claim.cves[0].startswith("CVE-0000-") for claim in claims)
    assert Counter(Counter(claim.cves for claim in claims).values()) == {1: 40, 2: 1}


def test_hashes_do_not_depend_on_the_machine(tmp_path, monkeypatch):
    (tmp_path / ".gitconfig").write_text("[core]\nautocrlf = true\n[i18n]\ncommitEncoding = latin1\n")
    for name, value in {
        "HOME": tmp_path,
        "XDG_CACHE_HOME": tmp_path,
        "GIT_DEFAULT_HASH": "sha256",
        "TZ": "X-9",
    }.items():
        monkeypatch.setenv(name, str(value))
    with ThreadPoolExecutor(3) as pool:
        (path,) = set(pool.map(fixture_repository, ["synthetic:beacond"] * 3))
    assert list(path.parent.iterdir()) == [path]
    assert fixture_claims()[0].revision == "9016348b8a3612b5da090551ed5dcd37bc1cfd49"


def test_unknown_project():
    with pytest.raises(UsageError, match="Did you mean 'synthetic:knobs'"):
        fixture_repository("synthetic:knob")


@needs_program("gcc")
@needs_program("g++")
@pytest.mark.parametrize("repo", PROJECTS)
def test_last_version_is_valid_code_marked_as_synthetic(repo, tmp_path):
    subprocess.run(["git", "clone", "-q", fixture_repository(repo), tmp_path], check=True)
    files = [path for path in tmp_path.rglob("*.[ch]*") if ".git" not in path.parts]
    assert all(path.read_text().startswith("/* Synthetic") for path in files)
    # One translation unit, as reading the standard headers is nearly all of the time.
    unit = "".join(f'#include "{path}"\n' for path in files)
    language = "c++" if repo.endswith("pixmill") else "c"
    done = subprocess.run(
        ["gcc", "-fsyntax-only", "-Wall", "-x", language, "-"], input=unit.encode(), capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
