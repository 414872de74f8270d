import pytest

from vuleval.core.errors import VulevalError
from vuleval.datasets.claims import Claim
from vuleval.datasets.sources.catalogue import read_catalogue
from vuleval.datasets.sources.fix_lists import read_fix_list

REPO = "https://example.org/team/zip"


def read(tmp_path, *rows, header="repo,commit,cve,cwe"):
    path = tmp_path / "fixes.csv"
    path.write_text("\n".join([header, *rows]), encoding="utf-8")
    return read_fix_list(path)


def test_unknown_and_absent_cwes_keep_their_fixes(tmp_path):
    claims = read(tmp_path, f"{REPO},aaaa111,,CWE-99999", f"{REPO},bbbb222,,NVD-CWE-noinfo", f"{REPO},cccc333,,")
    assert [claim.cwes for claim in claims] == [("CWE-99999",), (), ()]


@pytest.mark.parametrize(
    "cell",
    ["787;20", "cwe-20, CWE 787", "['CWE-787', 'CWE-020', 'NVD-CWE-Other']", "CWE-20: Bad Input (2 kinds), CWE-787"],
)
def test_several_cwes(tmp_path, cell):
    assert read(tmp_path, f'{REPO},abc1234,,"{cell}"')[0].cwes == ("CWE-20", "CWE-787")


def test_several_cves_and_a_cwe_saved_as_a_float(tmp_path):
    assert read(tmp_path, f"{REPO}.git,ABC1234,cve-2020-10000; CVE\u20132019\u20130001,787.0") == [
        Claim(REPO, "abc1234", ("CVE-2019-0001", "CVE-2020-10000"), ("CWE-787",))
    ]


@pytest.mark.parametrize(
    ("cell", "revisions"),
    [
        ("V1.20", ["V1.20"]),
        ("1.2.0", ["1.2.0"]),
        ("12345e7", ["12345e7"]),
        ("'0123456", ["0123456"]),
        ('"=""0123456"""', ["0123456"]),
        ("abc1234; def5678", ["abc1234", "def5678"]),
        ("--output=x", ["--output=x"]),
    ],
)
def test_revisions(tmp_path, cell, revisions):
    assert [claim.revision for claim in read(tmp_path, f"{REPO},{cell},,")] == revisions


@pytest.mark.parametrize(
    ("header", "row"),
    [("commit", "{}"), ("URL", "{}"), ("repo,commit", "{},"), ("repo,commit", ",{}"), ("repo,commit", "zip,{}")],
)
def test_a_link_stands_for_repository_and_hash(tmp_path, header, row):
    assert read(tmp_path, row.format(f"{REPO}/commit/abc1234"), header=header) == [Claim(REPO, "abc1234")]


def test_local_paths_count_from_the_list(tmp_path):
    (tmp_path / "zip").mkdir()
    claims = read(tmp_path, "zip,abc1234,,", f"./zip/,{REPO}/commit/abc1234,,")
    assert claims == [Claim(str(tmp_path / "zip"), "abc1234")] * 2


def test_a_title_is_not_the_header(tmp_path):
    assert read(tmp_path, f"{REPO};abc1234", header="Commits\nRepository;SHA") == [Claim(REPO, "abc1234")]


@pytest.mark.parametrize("cell", ["1.23E+45", '"1,23457E+11"', "1234567.0", "123456", "123456789012345" + "0" * 25])
def test_a_hash_turned_into_a_number(tmp_path, cell):
    with pytest.raises(VulevalError, match=r"fixes\.csv, line 3: .*spreadsheet turned into a number"):
        read(tmp_path, f"{REPO},abc1234,,", f"{REPO},{cell},,")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (f"{REPO},,,", "line 2: the commit cell is empty"),
        (",abc1234,,", "line 2: the repo cell is empty"),
        (f"{REPO},abc1234,CVE-19-1,", "line 2: 'CVE-19-1' is not a CVE id"),
        (f"{REPO},abc1234,,overflow", "line 2: 'overflow' is not a CWE id"),
        (f"{REPO},https://me:secret@example.org/pull/3,,", "line 2: 'https://example.org/pull/3' is not a link"),
        ("", "lists no fixes"),
    ],
)
def test_bad_rows(tmp_path, row, message):
    with pytest.raises(VulevalError, match=message):
        read(tmp_path, row)


def test_catalogue_has_the_documented_counts():
    claims = read_catalogue()
    assert len(claims) == 2722
    assert len({claim.revision for claim in claims}) == 2485
    assert len({claim.cves for claim in claims}) == 2461
    assert len({claim.repo for claim in claims}) == 40


@pytest.mark.parametrize(
    ("headings", "cells", "ids", "warning"),
    [
        ("CVE Number", "CVE-2020-1001", ("CVE-2020-1001",), "read from the column 'CVE Number'"),
        ("Vulnerability ID", "cve-2020-1001", ("CVE-2020-1001",), "read from the column 'Vulnerability ID'"),
        ("Weakness", "CWE-787: Out-of-bounds Write", ("CWE-787",), "read from the column 'Weakness'"),
        ("CWE No.", "787", ("CWE-787",), "read from the column 'CWE No.'"),
        ("First,Second", "CVE-2020-1001,CVE-2020-1002", (), "under 'First' and 'Second' are not read"),
        ("Title", "Like CVE-2020-1001", (), "under 'Title' are not read"),
        ("cve,Also", "CVE-2020-1001,CVE-2020-1002", ("CVE-2020-1001",), "under 'Also' are not read"),
        ("cve,Page", "CVE-2020-1001,https://example.org/CVE-2020-1001", ("CVE-2020-1001",), None),
        ("Lines,CVE count", "787,2", (), None),
    ],
)
def test_ids_under_another_heading_are_read_or_named(tmp_path, workspace, headings, cells, ids, warning):
    gap = "," * headings.count(",")
    (tmp_path / "a.csv").write_text(f"repo,commit,{headings}\n{REPO},abc1234,{cells}\n{REPO},abc5678,{gap}\n")
    result = workspace("collect", tmp_path / "a.csv", "--dry-run", "--json")
    assert [(*row["cves"], *row["cwes"]) for row in result.json] == [ids, ()]
    assert warning in result.err if warning else not result.err
