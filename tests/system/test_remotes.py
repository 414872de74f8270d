from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vuleval.system.git.clones import clone_path, clones_root
from vuleval.system.git.links import split_commit_url
from vuleval.system.git.remotes import is_remote, normalise_repo

HUB = "https://github.com/Team/zip"
BASE = Path("/nowhere/lists")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f" {HUB}.git/ ", HUB),
        ("HTTP://www.GitHub.com/Team/zip/tree/main#readme", HUB),
        ("https://me:s3/cr@t@github.com/Team/zip", HUB),
        ("https://token@github.com/Team/zip", HUB),
        ("me:secret@github.com/Team/zip", HUB),
        ("git@github.com:Team/zip.git", HUB),
        ("ssh://git@github.com:22/Team/zip", HUB),
        ("github.com/Team/zip", HUB),
        ("https://gitlab.com/a/b/zip/-/tree/main", "https://gitlab.com/a/b/zip"),
        ("https://example.org:443//zip.git?token=secret", "https://example.org/zip"),
        ("http://example.org:8080/a@b/zip", "http://example.org:8080/a@b/zip"),
        ("git@example.org:team/zip.git", "ssh://git@example.org/team/zip"),
        ("me@example.org:zip", "ssh://me@example.org/~/zip"),
        ("ssh://me:secret@example.org:2222/zip", "ssh://me@example.org:2222/zip"),
        ("https://example.org/cafe\u0301", "https://example.org/caf\xe9"),
        ("../zip/.git", "/nowhere/zip"),
        ("..\\zip", "/nowhere/zip"),
        ("file:///srv/my%20zip.git/", "/srv/my zip.git"),
        ("synthetic:knobs", "synthetic:knobs"),
    ],
)
def test_one_spelling(text, expected):
    assert normalise_repo(text, BASE) == expected
    assert normalise_repo(expected, BASE) == expected
    assert is_remote(expected) == ("://" in expected)


@pytest.mark.parametrize("text", ["--upload-pack=x", "ext::x y", "ssh://-oOption/x", "-x@host:y", "a\0b", "x" * 999])
def test_anything_else_is_a_path(text):
    repo = normalise_repo(text, BASE)
    assert repo.startswith(f"{BASE}/")
    assert not is_remote(repo)


@pytest.mark.parametrize(
    ("link", "repo"),
    [
        (f"{HUB}/commit/ABC1234#diff-1", HUB),
        (f"{HUB}/commit/abc1234.patch", HUB),
        (f"{HUB}/pull/12/commits/abc1234?w=1", HUB),
        ("https://me:secret@example.org/a/b/zip/-/commit/abc1234", "https://example.org/a/b/zip"),
        ("https://example.org/a/zip/-/merge_requests/3/diffs?commit_id=abc1234", "https://example.org/a/zip"),
        ("https://example.org/zip.git/commit/src/a.c?h=main&id=abc1234", "https://example.org/zip"),
        ("https://git.kernel.org/cgit/a/zip.git/patch/?id=abc1234", "https://git.kernel.org/pub/scm/a/zip"),
        ("https://git.savannah.gnu.org/gitweb/?p=zip.git;h=abc1234", "https://git.savannah.gnu.org/git/zip"),
        ("https://example.org/git/gitweb.cgi?p=zip.git;a=commitdiff;h=abc1234;hp=f00d", "https://example.org/git/zip"),
        ("https://example.org/?p=zip.git%3Ba=commit%3Bh=abc1234", "https://example.org/zip"),
        ("https://example.org/gitweb/zip.git/commitdiff/abc1234", "https://example.org/zip"),
        ("https://git.ffmpeg.org/gitweb/ffmpeg.git/commit/abc1234", "https://git.ffmpeg.org/ffmpeg"),
        ("https://github.com/Team/gitweb/commit/abc1234", "https://github.com/Team/gitweb"),
        ("https://sourceware.org/?p=zip.git;a=commit;h=abc1234", "https://sourceware.org/git/zip"),
        ("https://sourceware.org/cgit/zip/commit/?id=abc1234", "https://sourceware.org/git/zip"),
        ("https://code.qt.io/cgit/qt/zip.git/commit/?id=abc1234", "https://code.qt.io/qt/zip"),
        ("https://gitweb.gentoo.org/proj/zip.git/commit/?id=abc1234", "https://anongit.gentoo.org/git/proj/zip"),
        ("https://git.postgresql.org/gitweb/?p=zip.git;h=abc1234", "https://git.postgresql.org/git/zip"),
        ("https://git.gnupg.org/cgi-bin/gitweb.cgi?p=zip.git;a=commit;h=abc1234", "git://git.gnupg.org/zip"),
        ("https://cgit.git.savannah.gnu.org/cgit/zip.git/commit/?id=abc1234", "https://git.savannah.gnu.org/git/zip"),
        ("https://cgit.ghostscript.com/cgi-bin/cgit.cgi/z.git/commit/?id=abc1234", "https://git.ghostscript.com/z"),
        ("http://cgit.freedesktop.org/a/zip/commit/?id=abc1234", "https://gitlab.freedesktop.org/a/zip"),
        ("https://git.kernel.org/bpf/bpf/c/abc1234", "https://git.kernel.org/pub/scm/linux/kernel/git/bpf/bpf"),
        ("https://git.kernel.org/linus/abc1234", "https://git.kernel.org/pub/scm/linux/kernel/git/torvalds/linux"),
        ("https://sourceforge.net/p/zip/code/ci/abc1234/", "https://git.code.sf.net/p/zip/code"),
        ("http://sourceforge.net/u/me/zip/ci/abc1234", "https://git.code.sf.net/u/me/zip"),
        ("https://pagure.io/zip/c/abc1234?branch=main", "https://pagure.io/zip"),
        ("https://pagure.io/fork/me/a/zip/c/abc1234.patch", "https://pagure.io/forks/me/a/zip"),
        ("https://codeberg.org/a/zip/pulls/3/commits/abc1234", "https://codeberg.org/a/zip"),
        ("https://example.org/a/src/commit/abc1234", "https://example.org/a/src"),
        ("https://bitbucket.org/a/zip/changeset/abc1234", "https://bitbucket.org/a/zip"),
        ("https://example.org/projects/A/repos/zip/commits/abc1234#a.c", "https://example.org/scm/A/zip"),
        ("https://git.sr.ht/~me/zip/commit/abc1234", "https://git.sr.ht/~me/zip"),
        ("https://example.org/r/plugins/gitiles/a/zip/+/abc1234", "https://example.org/r/a/zip"),
        ("https://api.github.com/repos/Team/zip/commits/abc1234", HUB),
        ("https://example.org/a/zip/+/abc1234%5E%21/#F0", "https://example.org/a/zip"),
    ],
)
def test_commit_links(link, repo):
    assert split_commit_url(link) == (repo, "abc1234")


@pytest.mark.parametrize(
    "text",
    [
        HUB,
        f"{HUB}/pull/1234",
        f"{HUB}/commits/main",
        "https://example.org/?p=z.git;a=blob;h=abc1234",
        "http://[",
        "ab",
        "https://example.org/a/zip/src/commit/abc1234/a.c",
        "https://example.org/c/a/zip/+/1234567",
        "https://example.org/zip/+/abc1234/a.c",
        "https://sourceforge.net/p/zip/code/ci/abc1234/tree/a.c",
    ],
)
def test_other_links(text):
    assert split_commit_url(text) is None


@given(st.lists(st.sampled_from(["..", ".", "/", "%2e", "a", "\\", "@", ":", ".git"])))
def test_a_clone_stays_under_the_root(parts):
    repo = normalise_repo("https://example.org/" + "".join(parts), BASE)
    assert clones_root().resolve() in clone_path(repo).resolve().parents
