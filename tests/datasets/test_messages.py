import pytest
from hypothesis import given
from hypothesis import strategies as st

from vuleval.datasets.sources.messages import fixed_cves, reverted_commits

A, B, C = "CVE-2019-1234", "CVE-2019-1235", "CVE-2019-1236"
UNDOES = "\n\nThis reverts commit 0123abcd."


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (f"{A}/DNS: check the length", [A]),
        ("Fix cve 2019-1234", [A]),
        ("Merge branch 'fix_cve_2019_1234'", [A]),
        ("Fix CVE\u20112019\u20111234", [A]),
        ("Check it\n\nThis closes the hole known as CVE-2019-\n1234.", [A]),
        (f"Fix {A}/1235", [A, B]),
        ("Fix CVE-2019-{1234,1236}", [A, C]),
        (f"Bound all sums ({A} to {C})", [A, B, C]),
        (f"Fix {B} and {A}, see {A}", [A, B]),
        (f"Check it\r\n\r\nBug: https://example.org/{A}.html\r\n", [A]),
        (f"{A}/802.11: check the length", [A]),
        (f"Fix an overflow caused by a long name ({A})", [A]),
        (f"Fix a crash when testing archives ({A})", [A]),
        (f"Reject names like ../x ({A})", [A]),
        (f"Release the lock before freeing it ({A})", [A]),
        (f"Add a length check and update NEWS ({A})", [A]),
        (f"Fix {B}, which is similar to {A}", [B]),
        (f"Check it\n\nThis is similar to {A} and {C}. It is {B}.", [B]),
        (f"Fix {B}\n\nIt remained after an incomplete fix for {A}.", [B]),
        (f"Two holes\n\n- {A} and {B}: fixed the name checks", [A, B]),
        (f"Finish the incomplete fix for {A}", [A]),
        (f'Revert "Cache the length"{UNDOES}\n\nFixes {A}.', [A]),
        (f'Revert "Cache the length"{UNDOES} It introduced {A}.', [A]),
        (f'Revert "Cache the length" ({A}){UNDOES}', [A]),
        (f"Revert the length cache to fix {A}", [A]),
        (f'Revert "Revert "Fix {A}""{UNDOES}', [A]),
        (f'Reapply "Fix {A}"{UNDOES}', [A]),
    ],
)
def test_claims(message, expected):
    assert list(fixed_cves(message)) == expected


@pytest.mark.parametrize(
    "message",
    [
        "",
        "Fix CVE-2019-XXXX and CVE-2019-12",
        f'Revert "Fix {A}"{UNDOES}',
        f'dns: Revert "Check the length ({A})"{UNDOES}\n\nFixes: {A}',
        f'Revert "Revert "Revert "Fix {A}"""',
        f"Revert the fix for {A}",
        f'Revert "Check the length"{UNDOES} The fix for {A} was too strict.',
        f"Release 2.4.1\n\nFixes {A}.",
        f"Bump version to 2.4.1\n\n- {A}",
        f"zip 2.4.1\n\nFixes {A}.",
        f"Prepare for the next release ({A})",
        f"ChangeLog: add {A}",
        f"Add {A} to NEWS",
        f"Harden the parser\n\nThe pattern is similar to\n{A}.",
        f"Repair a regression caused by the fix for {A}",
        f"Repair a regression from {A}",
        f"Accept empty names again\n\nThe fix for {A} broke them.",
        f"Tidy up\n\nWe are not affected by {A} or {B}.",
        f"Tidy up\n\n{A} does not apply to this code.",
        f"Check the other caller\n\n{A} fixed only the first.",
        f"Tidy up\n\nThis does not fix {A}.",
        f"Free the buffer\n\nNoticed while backporting the fix for {A}.",
    ],
)
def test_claims_nothing(message):
    assert fixed_cves(message) == ()


def test_reverted_commits():
    message = "Undo\n\nThis reverts commit ABCDEF12.\nThis reverts commits\n1234567 and 89abcde, not fedcba9."
    assert reverted_commits(message) == ("abcdef12", "1234567", "89abcde")
    assert reverted_commits("Follow up on commit abcdef12") == ()


@given(st.lists(st.sampled_from([A, "Revert ", '"', "\n", "\x01", "7", "\x02", " fix ", ". ", "similar to ", " "])))
def test_never_invents_an_id(words):
    message = "".join(words)
    assert all(cve in message for cve in fixed_cves(message))
