"""`collect --since`, `collect CVE-ID`, and keeping a dataset up to date from a database of advisories."""

import io
import json
import shutil
import zipfile
from collections import Counter
from datetime import datetime

import pytest

from tests.support import Project
from vuleval.core.dates import parse_date
from vuleval.core.errors import UsageError
from vuleval.datasets.sources import catalogue
from vuleval.system.git.clones import glance

OLD, OTHER_FILES = "older than --since", "changes no C or C++ file"
DAYS = ("2020-05-01", "2023-12-31T23:59:59", "2024-01-01", "2025-06-01")


def history(project, name="a.c", days=DAYS):
    project.commit({name: "int f(void) { return -1; }\n"}, date="2019-01-01")
    return [
        project.commit({name: f"int f(void) {{ return {n}; }}\n"}, f"Fix CVE-2020-100{n}", day)
        for n, day in enumerate(days)
    ]


def commits(workspace):
    return set(workspace.table("fixes").commit)


def reasons(workspace):
    return dict(workspace.table("skipped")[["item", "reason"]].values)


def fix_list(path, repo, revisions, cwe=""):
    path.write_text("repo,commit,cwe\n" + "".join(f"{repo},{revision},{cwe}\n" for revision in revisions))
    return path


class Forge:
    """git reads `https://github.com/` as a folder here, and treats it as a server."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.clones, self.log = folder, folder / "clones", folder / "trace"
        rules = f'[url "file://{folder}/served/"]\ninsteadOf = https://github.com/\n[uploadpack]\nallowFilter = true\n'
        (folder / "gitconfig").write_text(rules)
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(folder / "gitconfig"))
        monkeypatch.setenv("VULEVAL_CLONES", str(self.clones))
        monkeypatch.setenv("GIT_TRACE", str(self.log))

    def project(self, name):
        return Project(self.folder / "served/team" / name)

    @property
    def cloned(self):
        return {path.stem for path in self.clones.glob("*/*/*.git")}

    def asked(self):
        """The projects that were connected to since the last call."""
        lines = [line for line in self.log.read_text().splitlines() if "built-in: git upload-pack" in line]
        self.log.write_text("")
        return {line.rstrip("'").rpartition("/")[2] for line in lines}


@pytest.fixture
def forge(tmp_path, monkeypatch):
    return Forge(tmp_path, monkeypatch)


def advisory(kind, number, project, commit, modified="2025-07-01T00:00:00"):
    cve, links = f"CVE-2024-{number}", [{"url": f"https://github.com/team/{project}/commit/{commit}"}]
    if kind == "osv":
        return {"id": cve, "modified": modified, "references": links, "database_specific": {"cwe_ids": ["CWE-787"]}}
    if kind == "nvd":
        return {
            "vulnerabilities": [{"cve": {"id": cve, "lastModified": modified, "descriptions": [], "references": links}}]
        }
    return {"cveMetadata": {"cveId": cve, "dateUpdated": modified}, "containers": {"cna": {"references": links}}}


def database(folder, records):
    folder.mkdir(exist_ok=True)
    for number, record in enumerate(records):
        (folder / f"{number}.json").write_text(json.dumps(record))
    return folder


@pytest.mark.parametrize(
    ("meant", "typed"),
    [
        ("2025-01-01T00:00Z", ["2025", " 2025-1 ", "Jan 2025", "1/1/2025"]),
        ("2025-06-01T00:00Z", ["2025-06", "06/2025", "June 2025", "2025/6/1", "20250601", "1.6.2025", "1st june 2025"]),
        ("2025-09-13T00:00Z", ["13/9/2025", "9/13/2025", "Sept 13, 2025", "13-Sep-2025", "2025\u201309\u201313"]),
        ("2025-06-01T10:00Z", ["2025-06-01 10:00", "2025-06-01T12:00:00+02:00", "2025-06-01 10:00:00 UTC"]),
    ],
)
def test_dates_as_people_type_them(meant, typed):
    assert {parse_date("--since", text) for text in typed} == {datetime.fromisoformat(meant)}


@pytest.mark.parametrize("text", ["", "25", "2025-13-01", "2025-02-30", "1/6/25", "yesterday", "202506", "June"])
def test_what_is_no_date_is_refused(text):
    with pytest.raises(UsageError, match="such as 2025-06-30"):
        parse_date("--since", text)


def test_an_ambiguous_date_is_named_and_nothing_is_stored(workspace):
    result = workspace.attempt("collect", "synthetic:", "--since", "01/06/2025")
    assert (result.code, workspace.data.exists()) == (2, False)
    assert "may be 2025-01-06 or 2025-06-01" in result.error


@pytest.mark.parametrize("mined", [False, True])
def test_the_day_itself_counts_and_older_fixes_can_follow(workspace, project, tmp_path, mined):
    fixes = history(project)
    source = project.path if mined else fix_list(tmp_path / "f.csv", project.path, fixes)
    assert "2 new fixes, committed on or after 2024-01-01" in workspace("collect", source, "--since", "2024").err
    assert (commits(workspace), reasons(workspace)) == (set(fixes[2:]), dict.fromkeys(fixes[:2], OLD))
    workspace("collect", source, "--since", "2023-12-31")
    assert commits(workspace) == set(fixes[1:])
    workspace("collect", source)
    assert "0 new fixes" in workspace("collect", source, "--since", "2030").err
    assert (commits(workspace), reasons(workspace)) == (set(fixes), {})


def test_the_committers_date_counts_and_the_limit_counts_newer_fixes(workspace, project, tmp_path):
    fixes = history(project)
    project.git("commit", "-q", "--amend", "--no-edit", "--date=2001-01-01T00:00:00Z")
    listed = fix_list(
        tmp_path / "f.csv", project.path, [fixes[0], rebased := project.git("rev-parse", "HEAD"), fixes[2]]
    )
    assert len(workspace("collect", listed, "--since", "2024", "--dry-run", "--json").json) == 2
    workspace("collect", listed, "--since", "2024", "--limit", "1")
    assert commits(workspace) == {rebased}


def test_a_new_dataset_with_nothing_so_new_fails(workspace, project):
    history(project)
    assert f"no fix is left (4 {OLD})" in workspace.attempt("collect", project.path, "--since", "2030").error


def test_replacing_takes_back_only_newer_fixes(workspace, project, tmp_path):
    fixes = history(project)
    workspace("collect", listed := fix_list(tmp_path / "f.csv", project.path, fixes, "CWE-20"))
    workspace("collect", fix_list(listed, project.path, fixes[1:3], "CWE-787"), "--since", "2024", "--replace")
    found = {row.commit: list(row.cwes) for row in workspace.table("fixes").itertuples()}
    assert found == {fixes[0]: ["CWE-20"], fixes[1]: ["CWE-20"], fixes[2]: ["CWE-787"]}


@pytest.mark.parametrize("kind", ["osv", "nvd", "cve"])
def test_a_database_brings_only_new_c_fixes_and_clones_no_other_project(workspace, forge, tmp_path, kind):
    zip_, quiet, stale = (history(forge.project(name), f"{name}.c") for name in ("zip", "quiet", "stale"))
    web, rewritten = history(forge.project("web"), "a.py"), forge.project("rewritten")
    once_c = history(rewritten, "a.cpp")[3]
    rewritten.commit({"a.cpp": None, "a.rs": "fn f() {}"})
    bound = forge.project("bound")
    bound.commit({"glue.c": "int g;"})
    script = history(bound, "a.js")[3]
    named = [("zip", zip_[0]), ("zip", zip_[3][:9]), ("quiet", quiet[1]), ("web", web[3]), ("web", web[2][:9])]
    named += [("rewritten", once_c), ("bound", script), ("gone", "a" * 40)]
    records = [advisory(kind, 1000 + n, *link) for n, link in enumerate(named)]
    folder = database(tmp_path / "db", [*records, advisory(kind, 2000, "stale", stale[0], "2020-06-01T00:00:00")])
    command = "collect", folder, "--since", "2024", "--json"
    counts = workspace(*command).json
    assert (commits(workspace), forge.cloned) == ({zip_[3], once_c}, {"zip", "rewritten"})
    assert reasons(workspace) == {
        **dict.fromkeys([zip_[0], quiet[1], stale[0]], OLD),
        **dict.fromkeys([web[3], script], OTHER_FILES),
        web[2][:9]: "project has no C or C++ code",
        "a" * 40: "repository not found",
    }
    assert counts["skipped"] == Counter(reasons(workspace).values())
    assert "stale" not in forge.asked()
    assert workspace(*command).json == counts
    assert forge.asked() == {"gone", "gone.git"}
    assert workspace("slice", "--json").json["vulnerable"] == 2


@pytest.mark.parametrize("revision", ["b" * 40, "short"])
def test_a_commit_that_cannot_be_had_alone_is_judged_by_its_project(workspace, forge, tmp_path, revision):
    web, zip_ = forge.project("web"), history(forge.project("zip"))
    script = history(web, "a.py")[0]
    web.commit({"tests/sample.c": "int a;"})
    revision = script[:9] if revision == "short" else revision
    links = [("web", revision), ("zip", "c" * 40), ("zip", zip_[0])]
    workspace("collect", database(tmp_path / "db", [advisory("osv", 1000 + n, *link) for n, link in enumerate(links)]))
    assert reasons(workspace) == {revision: "project has no C or C++ code", "c" * 40: "commit not found"}
    assert (commits(workspace), forge.cloned) == ({zip_[0]}, {"zip"})


def test_next_months_database_adds_to_a_clone_and_leaves_older_fixes_alone(workspace, forge, tmp_path):
    project = forge.project("Zip")
    fixes = history(project)
    workspace("collect", fix_list(tmp_path / "f.csv", "https://github.com/team/Zip", fixes))
    before = workspace.table("fixes")
    notes = project.commit({"NEWS": "A fault is fixed."}, date="2025-06-10")
    new = project.commit({"a.c": "int f(void) { return 9; }\n"})
    records = [advisory("osv", 1000 + n, "zip", commit) for n, commit in enumerate([fixes[0], notes, new])]
    assert "1 new fix," in workspace("collect", database(tmp_path / "db", records), "--since", "2025-06-05").err
    after = workspace.table("fixes")
    assert after.iloc[:4].equals(before)
    assert (after.iloc[4].repo, after.iloc[4].commit) == ("https://github.com/team/Zip", new)
    assert reasons(workspace) == {notes: OTHER_FILES}
    workspace("collect", fix_list(tmp_path / "g.csv", "https://github.com/team/Zip", [notes]))
    assert notes in commits(workspace)


def test_a_glance_downloads_no_file_and_no_other_commit(forge):
    project = forge.project("web")
    fixes = history(project, "src/a.py")
    with glance("https://github.com/team/web", [fixes[1]]) as seen:
        objects = [
            line.split()[:2] for line in seen.output("cat-file", "--batch-all-objects", "--batch-check").splitlines()
        ]
    assert {name.decode() for name, kind in objects if kind != b"tree"} == {fixes[0], fixes[1], fixes[3]}


def test_offline_a_commit_whose_folders_were_never_downloaded_waits(workspace, forge, tmp_path):
    fixes = history(forge.project("zip"), "src/a.c")
    workspace("collect", f"https://github.com/team/zip/commit/{fixes[0]}")
    folder = database(tmp_path / "db", [advisory("osv", 1000 + n, "zip", fixes[n]) for n in (0, 3)])
    assert len(workspace("collect", folder, "--dry-run", "--json").json) == 2
    workspace("collect", folder, "--offline")
    assert reasons(workspace) == {fixes[3]: "files not downloaded"}
    workspace("collect", folder)
    assert commits(workspace) == {fixes[0], fixes[3]}


def test_a_database_is_read_as_it_is_published(workspace, project, tmp_path):
    records = [advisory("cve", 1000 + n, "zip", letter * 40) for n, letter in enumerate("ab")]
    project.commit({f"cves/{n}.json": json.dumps(record) for n, record in enumerate(records)} | {"README": "CVEs"})
    with zipfile.ZipFile(inner := io.BytesIO(), "w") as archive:
        archive.writestr("cves/all.json", json.dumps(records))
    with zipfile.ZipFile(tmp_path / "all.zip.zip", "w") as archive:
        archive.writestr("cves.zip", inner.getvalue())
        archive.writestr("cut.zip", inner.getvalue()[:60])
    assert "1 unreadable archive" in workspace("collect", tmp_path / "all.zip.zip", "--dry-run").err
    for source in (project.path, tmp_path / "all.zip.zip"):
        assert [row["commit"][0] for row in workspace("collect", source, "--dry-run", "--json").json] == ["a", "b"]
    shutil.copytree(project.path / ".git", tmp_path / "bare.git")
    assert "give a checkout" in workspace.attempt("collect", tmp_path / "bare.git").error


def test_the_catalogues_dates_spare_every_download(workspace, forge):
    result = workspace.attempt("collect", "--repo", "tcpdump", "--repo", "libexpat", "--since", "2090")
    assert "download" not in result.err
    assert OLD in result.error
    assert set(reasons(workspace).values()) == {OLD}
    assert not forge.log.exists() or "clone" not in forge.log.read_text().replace("clones", "")
    listed = workspace("collect", "catalogue:all", "--since", "2025", "--dry-run", "--json").json
    newer = {commit for commit, date in catalogue.commit_dates().items() if date.year >= 2025}
    assert {row["commit"] for row in listed} == newer != set()


@pytest.mark.parametrize(
    "typed",
    [
        ("CVE-2022-37434", "CVE-2012-4450"),
        ("cve-2022-37434,", "Cve-2012-4450"),
        ("CVE\u20112022\u201137434, CVE 2012-4450",),
    ],
)
def test_cve_ids_pick_their_fixes_from_every_list(workspace, typed):
    listed = workspace("collect", *typed, "--dry-run", "--json").json
    found = {(row["repo"].rpartition("/")[2], *row["cves"]) for row in listed}
    assert found == {("zlib", "CVE-2022-37434"), ("389-ds-base", "CVE-2012-4450")}


def test_a_fix_keeps_its_other_cves_and_an_unchecked_one_says_so(workspace):
    (fix,) = workspace("collect", "CVE-2022-43592", "--dry-run", "--json").json
    assert {"CVE-2022-43592", "CVE-2022-43593"} <= set(fix["cves"])
    assert "not checked" in workspace("collect", "CVE-2008-3162", "--dry-run").err


@pytest.mark.parametrize(
    ("typed", "words"),
    [(("CVE-2022-37434", "cve-2099-0001"), "no fix for CVE-2099-0001, so"), (("CVE-2022",), "like CVE-2021-12345")],
)
def test_an_unknown_cve_is_named_and_nothing_is_stored(workspace, typed, words):
    result = workspace.attempt("collect", *typed)
    assert (result.code, words in result.error, workspace.data.exists()) == (2, True, False)


def test_a_cve_is_collected_and_a_file_of_its_name_is_a_file(workspace, project, tmp_path, monkeypatch):
    fixes = history(project)
    (tmp_path / "catalogue").mkdir()
    rows = "".join(f"CVE-2020-100{n},{project.path},{fix},{DAYS[n]}Z\n" for n, fix in enumerate(fixes))
    for name in ("fixes", "more", "sizes"):
        (tmp_path / f"catalogue/{name}.csv").write_text("cve,repo,commit,date\n" + rows * (name != "sizes"))
    monkeypatch.setattr(catalogue, "configs_dir", lambda: tmp_path)
    monkeypatch.chdir(tmp_path)
    fix_list(tmp_path / "CVE-2020-1002", project.path, fixes[3:])
    workspace("collect", "cve-2020-1001", "CVE-2020-1002")
    assert commits(workspace) == {fixes[1], fixes[3]}


def test_a_report_repeats_only_the_newer_fixes(study, workspace, undrawn):
    dates = sorted(study.table("fixes").date)
    workspace("collect", "synthetic:", "--since", dates[5].isoformat())
    workspace("run", "-m", "length")
    workspace("report")
    assert "collect synthetic:" not in (workspace.results / "report.md").read_text()
    (listed,) = workspace.results.glob("*.csv")
    assert len(listed.read_text().splitlines()) - 1 == len(commits(workspace)) < len(dates)


def test_a_fix_of_another_language_that_the_dataset_has_stays(workspace, forge, tmp_path):
    """Earlier releases kept such fixes of advisories, as a fix list still does."""
    project, url = forge.project("mixed"), "https://github.com/team/mixed"
    fixes = [history(project)[-1], project.commit({"tool.py": "pass\n"}, date="2025-06-02")]
    records = database(tmp_path / "db", [advisory("osv", 1000 + n, "mixed", fix) for n, fix in enumerate(fixes)])
    workspace("collect", fix_list(tmp_path / "f.csv", url, fixes))
    workspace("collect", records)
    assert commits(workspace) == set(fixes)
