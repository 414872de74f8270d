import gzip
import io
import tarfile
import zipfile

import pytest

from vuleval.core.errors import VulevalError
from vuleval.system.files.archives import open_members


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path


def tarred(path, files):
    """A text is a link's target."""
    with tarfile.open(path, "w:gz") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            if isinstance(data, str):
                entry.type, entry.linkname, data = tarfile.SYMTYPE, data, b""
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return path


def contents(path, **limit):
    found = {}
    with open_members([path], **limit) as members:
        for member in members:
            with member.open() as stream:
                found[member.name] = stream.read()
    return found


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_members_are_streamed_and_decompressed(tmp_path, pack):
    files = {"./d/a.csv": b"a", "d/b.csv.gz": gzip.compress(b"b"), "__MACOSX/d/a.csv": b"", "d/.hidden": b""}
    assert contents(pack(tmp_path / "x", files)) == {"d/a.csv": b"a", "d/b.csv": b"b"}
    assert contents(tmp_path) == {"x/d/a.csv": b"a", "x/d/b.csv": b"b"}


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize("name", ["../a.csv", "d/../../a.csv", "/a.csv", "..\\a.csv", "C:/a.csv"])
def test_an_entry_outside_the_folder_is_refused(tmp_path, pack, name):
    with pytest.raises(VulevalError, match="reaches outside"):
        contents(pack(tmp_path / "x", {"fine.csv": b"", name: b""}))


def test_a_link_is_refused_only_if_it_leads_outside(tmp_path):
    assert contents(tarred(tmp_path / "x", {"a": b"a", "d/b": "../a"})) == {"a": b"a"}
    with pytest.raises(VulevalError, match="reaches outside"):
        contents(tarred(tmp_path / "x", {"d/b": "../../a"}))


@pytest.mark.parametrize("kind", ["zip", "tar", "gzip", "gzip in zip"])
def test_the_limit_counts_all_that_is_unpacked(tmp_path, kind):
    path, half = tmp_path / "x", b"a" * 50_000
    if kind == "gzip":
        path.write_bytes(gzip.compress(half * 2))
    else:
        files = dict.fromkeys("ab", gzip.compress(half) if "gzip" in kind else half)
        (tarred if kind == "tar" else zipped)(path, files)
    assert sum(map(len, contents(path, most_bytes=120_000).values())) == 100_000
    with pytest.raises(VulevalError, match="unpacks to more than"):
        contents(path, most_bytes=99_999)


@pytest.mark.parametrize("pack", [zipped, tarred, lambda path, files: path.write_bytes(gzip.compress(files["a"]))])
def test_a_download_that_was_cut_short(tmp_path, pack):
    pack(path := tmp_path / "x", {"a": str(list(range(20_000))).encode()})
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(VulevalError, match="damaged or cut short"):
        contents(path)
