import pytest

from vuleval.languages.c.renaming import perturbed


@pytest.mark.parametrize("junk", [":*", "!}+:"])
def test_text_that_keeps_the_grammar_in_error_only_loses_its_comments(junk):
    code = f"void f(int a) {{ {junk * 10_000} }}"
    assert perturbed(f"{code} // note", "c") == code


def test_a_row_of_punctuation_in_a_comment_or_a_literal_is_no_error():
    row = "-" * 60
    assert perturbed(f'void f(int a) {{/*{row}*/g(a, "{row}"); }}', "c") == f'void f(int v1) {{ g(v1, "{row}"); }}'
