import gzip
import json
import subprocess
import zipfile

import pytest

from tests.support import SHARED
from vuleval.datasets.sources.advisories import read_advisories

A, B, C = "a" * 40, "b" * 40, "c" * 40
REPO = "https://github.com/owner/name"


def osv(name="CVE-2020-1001", links=(("FIX", A),), events=(), **more):
    return {
        "id": name,
        "modified": "2020-01-01T00:00:00Z",
        "references": [{"type": kind, "url": f"{REPO}/commit/{commit}"} for kind, commit in links],
        "affected": [{"ranges": [{"type": "GIT", "repo": f"{REPO}.git", "events": list(events)}]}],
        **more,
    }


def cve5(*urls, state="PUBLISHED", **cna):
    references = [{"url": url} for url in urls]
    return {
        "cveMetadata": {"cveId": "CVE-2020-1001", "state": state},
        "containers": {"cna": {"references": references, **cna}},
    }


def nvd(text="A fault.", **more):
    links = [{"url": f"{REPO}/commit/{commit}"} for commit in (A, B)]
    record = {"id": "CVE-2020-1001", "descriptions": [{"value": text}], "references": links, **more}
    return {"vulnerabilities": [{"cve": record}]}


def read(tmp_path, document):
    (tmp_path / "a.json").write_text(json.dumps(document))
    found = read_advisories(tmp_path / "a.json")
    return [claim.revision for claim in found.claims], [item.reason for item in found.skipped]


GIT_RANGE = {"version": B, "lessThan": A, "status": "affected", "versionType": "git"}


@pytest.mark.parametrize(
    ("document", "commits", "reasons"),
    [
        (osv(events=[{"introduced": "0"}, {"fixed": B}]), [A], []),
        (osv(links=(), events=[{"fixed": B}]), [], ["advisory names no fix commit"]),
        (osv("OWN-1", links=(), events=[{"introduced": A}, {"fixed": B}]), [B], []),
        (osv(links=[("WEB", A), ("WEB", B[:12])], events=[{"introduced": B}]), [A], []),
        (osv(links=[("INTRODUCED", B), ("FIX", A[:10]), ("FIX", A), ("WEB", C)]), [A], []),
        (osv(withdrawn="2021-01-01T00:00:00Z"), [], ["advisory withdrawn"]),
        (osv(affected=None, references="masked"), [], ["advisory names no fix commit"]),
        (cve5(f"{REPO}/commit/{A}", f"{REPO}/commit/{B}", affected=[{"versions": [GIT_RANGE]}]), [A], []),
        (
            cve5(f"{REPO}/commit/v1.2", f"{REPO}/pull/7", f"{REPO}/releases/tag/v1.2"),
            [],
            ["advisory names no fix commit"],
        ),
        (cve5(f"{REPO}/commit/{A}", state="REJECTED"), [], ["advisory withdrawn"]),
        (nvd(f"It was introduced in commit {B[:9]} and is fixed in {A[:9]}."), [A], []),
        (nvd(vulnStatus="Rejected"), [], ["advisory withdrawn"]),
        ([osv(), {"name": "a package"}], [A], ["not an advisory"]),
    ],
)
def test_which_commits_are_fixes(tmp_path, document, commits, reasons):
    assert read(tmp_path, document) == (commits, reasons)


def ranged(*versions, links=(), **product):
    entries = [{"versionType": "git", "status": "affected", "version": "0", **entry} for entry in versions]
    return cve5(affected=[{"repo": f"{REPO}.git", "versions": entries, **product}], references=list(links))


def link(commit, *tags):
    return {"url": f"{REPO}/commit/{commit}", "tags": tags}


ENDS, BEGINS = {"at": A, "status": "unaffected"}, {"at": B, "status": "affected"}


@pytest.mark.parametrize(
    ("document", "commits"),
    [
        (ranged(GIT_RANGE), [A]),
        (ranged(GIT_RANGE | {"status": "Affected", "versionType": "Git"}), [A]),
        (osv(links=[(" fix", A), ("WEB", B)]), [A]),
        (osv(links=[(None, A)]), [A]),
        (ranged(GIT_RANGE, {"lessThan": C.upper()}), [A, C]),
        (ranged(GIT_RANGE | {"repo": REPO}, repo=None), [A]),
        (ranged(GIT_RANGE, repo="/srv/zip"), []),
        (ranged(GIT_RANGE | {"versionType": "semver"}), []),
        (ranged(GIT_RANGE | {"status": "unknown"}), []),
        (ranged({"lessThan": C, "changes": [ENDS]}), [A]),
        (ranged({"lessThan": "*", "status": "unaffected", "changes": [BEGINS, ENDS]}, links=[link(B)]), [A]),
        (ranged({"version": A, "lessThan": "*", "status": "unaffected"}, defaultStatus="affected"), [A]),
        (ranged({"lessThan": B, "status": "unaffected"}, links=[link(A), link(B)], defaultStatus="affected"), [A]),
        (ranged({"lessThanOrEqual": B}, links=[link(A), link(B)]), [A]),
        (ranged({"lessThanOrEqual": B}, links=[link(B, "patch")]), [B]),
        (ranged(links=[link(A), link(B, "related"), link(C, "not-applicable")]), [A]),
        (nvd(references=[link(A, "Patch"), link(B, "Not Applicable")]), [A]),
        (osv("OWN-1", links=[("WEB", A), ("WEB", B)], events=[{"last_affected": B}, {"limit": C}]), [A]),
        ([osv(links=[("FIX", B)], modified="2021-01-01T00:00:00.5Z"), osv()], [B]),
        ([osv(), osv(modified="2021-01-01T00:00:00Z", withdrawn="2021-01-01T00:00:00Z")], []),
    ],
)
def test_ranges_tags_and_versions_of_a_record(tmp_path, document, commits):
    assert read(tmp_path, document)[0] == commits


ONE, TWO = "CVE-2020-1001", "CVE-2020-1002"


@pytest.mark.parametrize(
    ("records", "cves"),
    [
        ([osv("DSA-1", upstream=[ONE], related=[TWO])], (ONE,)),
        ([osv("DSA-1", upstream=[TWO, ONE])], (ONE, TWO)),
        ([osv("DSA-1", upstream=["GHSA-x"]), osv("GHSA-x", (), aliases=[ONE])], (ONE,)),
        ([osv("GHSA-x"), osv(ONE, (), aliases=["GHSA-x"])], (ONE,)),
        ([osv("GHSA-x"), osv("DSA-1", (), upstream=["GHSA-x", TWO])], ()),
        ([osv(ONE), osv("DSA-1", (), upstream=[ONE, TWO], database_specific={"cwe_ids": ["CWE-20"]})], (ONE,)),
    ],
)
def test_the_cves_of_a_record(tmp_path, records, cves):
    (tmp_path / "a.json").write_text(json.dumps(records))
    assert [(claim.cves, claim.cwes) for claim in read_advisories(tmp_path / "a.json").claims] == [(cves, ())]


def test_affected_files_and_routines_count_as_named(tmp_path):
    record = ranged(GIT_RANGE, programFiles=["lib/read.c"], programRoutines=[{"name": "Zip::open(int)"}])
    (tmp_path / "a.json").write_text(json.dumps(record))
    assert [said.names for said in read_advisories(tmp_path / "a.json").descriptions] == [{"read.c", "open"}]


@pytest.mark.parametrize(
    ("url", "repo"),
    [
        (f"{REPO}/pull/3/commits/{A}).", REPO),
        (f"https://gitlab.example.org/group/sub/name/-/commit/{A}", "https://gitlab.example.org/group/sub/name"),
        (f"https://git.example.org/name.git/commit/?h=stable&id={A}", "https://git.example.org/name"),
        (f"https://code.googlesource.com/a/name/+/{A}%5E%21/", "https://code.googlesource.com/a/name"),
        (f"https://git.kernel.org/stable/c/{A}", "https://git.kernel.org/pub/scm/linux/kernel/git/stable/linux"),
    ],
)
def test_commit_links(tmp_path, url, repo):
    (tmp_path / "a.json").write_text(json.dumps(cve5(url)))
    assert [(claim.repo, claim.revision) for claim in read_advisories(tmp_path / "a.json").claims] == [(repo, A)]


def test_every_container_and_encoding_reads_alike(tmp_path, workspace):
    records = [osv(), osv("GHSA-x", (), aliases=["CVE-2020-1001"], database_specific={"cwe_ids": ["CWE-787"]})]
    text = json.dumps(records, indent=1)
    (tmp_path / "folder" / "deep").mkdir(parents=True)
    files = {
        "bom.json": text.replace("\n", "\r\n").encode("utf-8-sig"),
        "pasted": f"```json\n// saved\n{text}\n```\n".encode(),
        "wide.txt": text.encode("utf-16"),
        "lines.jsonl": "\n\n".join(map(json.dumps, records)).encode(),
        "packed.json.gz": gzip.compress(text.encode()),
        "folder/deep/a.json": text.encode(),
        "folder/README.md": b"# Advisories",
    }
    for name, data in files.items():
        (tmp_path / name).write_bytes(data)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("x/a.json", text)
    for name in ("bom.json", "pasted", "wide.txt", "lines.jsonl", "packed.json.gz", "folder", "all.zip"):
        assert workspace("collect", tmp_path / name, "--dry-run", "--json").json == [
            {"repo": REPO, "commit": A, "cves": ["CVE-2020-1001"], "cwes": ["CWE-787"]}
        ]


def test_bad_files(tmp_path, workspace):
    (tmp_path / "cut.json").write_text(json.dumps(osv(), indent=1)[:80])
    (tmp_path / "other.json").write_text('{"name": "a package"}')
    with zipfile.ZipFile(tmp_path / "out.zip", "w") as archive:
        archive.writestr("../a.json", json.dumps(osv()))
    assert "cut.json, line 5" in workspace.attempt("collect", tmp_path / "cut.json").error
    assert "holds no OSV, CVE JSON 5 or NVD record" in workspace.attempt("collect", tmp_path / "other.json").error
    assert "reaches outside its folder" in workspace.attempt("collect", tmp_path / "out.zip").error


def test_collecting_skips_releases_and_lists_every_record_left_out(tmp_path, workspace, project, monkeypatch):
    project.commit({"a.c": "int get(int *v) { return v[9]; }\nint version(void) { return 1; }\n"})
    fix = project.commit({"a.c": "int get(int *v) { return v[0]; }\nint version(void) { return 1; }\n"})
    release = project.commit(
        {"a.c": "int get(int *v) { return v[0]; }\nint version(void) { return 2; }\n"}, "Release 2.0"
    )
    subprocess.run(["git", "clone", "-q", "--bare", project.path, tmp_path / "github.com/owner/name.git"], check=True)
    monkeypatch.setenv("VULEVAL_CLONES", str(tmp_path))
    (tmp_path / "osv").mkdir()
    records = [osv(links=[("FIX", fix), ("FIX", release)]), osv("CVE-2020-1002", withdrawn="2021"), osv("OWN-3", ())]
    (tmp_path / "osv" / "a.json").write_text(json.dumps({"vulns": records}))
    (tmp_path / "osv" / "b.json").write_text("{")
    workspace("collect", tmp_path / "osv", "--offline")
    assert workspace.table("fixes").commit.tolist() == [fix]
    assert dict(workspace.table("skipped")[["item", "reason"]].values) == {
        release: "release commit",
        "CVE-2020-1002": "advisory withdrawn",
        "OWN-3": "advisory names no fix commit",
        "b.json": "not valid JSON",
    }


# File to (CVE, end of the repository's URL, start of the hash, CWE numbers) of each fix, as its source gives them.
REAL = {
    "osv/CURL-CVE-2023-46218.json": [("2023-46218", "curl/curl", "2b0994c2", "201")],
    "osv/CVE-2024-7264.json": [("2024-7264", "curl/curl", "27959ecc", "")],
    "osv/CVE-2018-14618.json": [],
    "osv/CVE-2026-22693.json": [("2026-22693", "harfbuzz/harfbuzz", "1265ff8d", "")],
    "osv/query-curl.json": [
        ("2024-2004", "curl/curl", "17d302e5", ""),
        ("2026-3783", "curl/curl", "e3d7401a", ""),
        ("2026-3783", "curl/curl", "a37b4915", ""),
    ],
    "cve5/CVE-2024-7264.json": [("2024-7264", "curl/curl", "27959ecc", "125")],
    "cve5/CVE-2023-3745.json": [
        ("2023-3745", "ImageMagick/ImageMagick", "54cdc146", "125"),
        ("2023-3745", "ImageMagick/ImageMagick", "651672f1", "125"),
        ("2023-3745", "ImageMagick/ImageMagick6", "7486477a", "125"),
        ("2023-3745", "ImageMagick/ImageMagick6", "b466a969", "125"),
    ],
    "cve5/CVE-2023-46931.json": [("2023-46931", "gpac/gpac", "671976fc", "787")],
    "cve5/CVE-2024-43802.json": [("2024-43802", "vim/vim", "322ba910", "122")],
    "cve5/CVE-2023-52426.json": [("2023-52426", "libexpat/libexpat", "0f075ec8", "")],
    "nvd2/CVE-2023-5341.json": [("2023-5341", "ImageMagick/ImageMagick", "aa673b2e", "416")],
    "nvd2/CVE-2022-46285.json": [("2022-46285", "lib/libxpm", "a3a7c6dc", "835")],
    "nvd2/curl-two.json": [("2024-7264", "curl/curl", "27959ecc", "125")],
    "ghsa/GHSA-hvr8-466p-75rh.json": [("2016-4009", "python-pillow/Pillow", "4e0d9b0b", "119")],
}
needs_samples = pytest.mark.skipif(not SHARED.is_dir(), reason="the real samples in ../shared are missing")


def facts(name):
    advised = read_advisories(SHARED / "data" / "formats" / name)
    return advised, sorted(
        (
            *(cve[4:] for cve in c.cves),
            "/".join(c.repo.split("/")[-2:]),
            c.revision[:8],
            " ".join(w[4:] for w in c.cwes),
        )
        for c in advised.claims
    )


@needs_samples
@pytest.mark.parametrize("name", REAL)
def test_real_advisories(name):
    assert facts(name)[1] == sorted(REAL[name])


@needs_samples
def test_a_real_old_feed():
    advised, found = facts("nvd11/nvdcve-1.1-five.json")
    assert [row[:3] for row in found] == [
        ("2019-15167", "the-tcpdump-group/tcpdump", "a152aebf"),
        ("2022-1115", "ImageMagick/ImageMagick", "c8718305"),
        ("2022-1115", "ImageMagick/ImageMagick6", "1f860f52"),
        ("2022-2946", "vim/vim", "adce9651"),
        ("2022-3037", "vim/vim", "4f1b083b"),
    ]
    assert [(item.item, item.reason) for item in advised.skipped] == [("CVE-2022-3063", "advisory withdrawn")]
