import pytest

from vuleval.core import display, progress


@pytest.mark.parametrize("module", [display, progress])
@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([], ""),
        (["a", "b"], "a, b"),
        (["a"] * 1002, "a, a and 1,000 more"),
        (["tfidf, paper", "length", "never"], "tfidf, paper; length; and 1 more"),
    ],
)
def test_a_long_list_is_cut_and_its_items_stay_apart(module, names, expected):
    assert module.some(names, 2) == expected
