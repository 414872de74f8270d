"""Users' cards and prompts, as people save them."""

import pytest

from vuleval.core.errors import VulevalError
from vuleval.core.resources import configs_dir
from vuleval.methods.llm.prompts import load_template
from vuleval.methods.registry import find_card

CARD = 'name = "ours"\nextends = "llm"\n[params]\nmodel = "caf\xe9"\nwindow = 2048\nconstrain = false\n'
FORMS = {
    **{name: lambda text, name=name: text.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    "windows line ends": lambda text: text.replace("\n", "\r\n").encode(),
    "old mac line ends": lambda text: text.replace("\n", "\r").encode(),
    "code fence": lambda text: f"```toml\n{text}```\n".encode(),
}


def params_of(tmp_path, content):
    (tmp_path / "OURS.TOML").write_bytes(content)
    params = find_card("detector", str(tmp_path / "OURS.TOML")).params
    return params["model"], params["window"], params["constrain"]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_file(tmp_path, form):
    assert params_of(tmp_path, FORMS[form](CARD)) == ("caf\xe9", 2048, False)
    prompt = tmp_path / "vulbench.TOML"
    prompt.write_bytes(FORMS[form]((configs_dir() / "prompts" / "vulbench.toml").read_text()))
    assert load_template(str(prompt), 5) == load_template("vulbench", 5)


def test_values_in_quotes_take_the_type_of_their_default(tmp_path):
    quoted = CARD.replace("2048", '"2048"').replace("false", '"False"')
    assert params_of(tmp_path, quoted.encode()) == ("caf\xe9", 2048, False)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('shots = "many"', "'shots' must be a value like 0"),
        ("shots = true", "'shots' must be a value like 0"),
        ("temprature = 0.5", "Did you mean 'temperature'"),
    ],
)
def test_a_parameter_that_would_be_ignored_or_misread_is_named(tmp_path, line, said):
    with pytest.raises(VulevalError, match=f"OURS.TOML: .*{said}"):
        params_of(tmp_path, f"{CARD}{line}".encode())


@pytest.mark.parametrize(("base", "key"), [("gpt-4", "model"), ("codet5", "checkpoint")])
def test_a_card_with_other_weights_inherits_no_facts_about_the_original_ones(tmp_path, base, key):
    def card(params):
        (tmp_path / "c.toml").write_text(f'name = "ours"\nextends = "{base}"\n[params]\n{params}')
        return find_card("detector", str(tmp_path / "c.toml"))

    assert card("").training_cutoff == "2021-09-30"
    other = card(f'{key} = "newer"')
    assert (other.training_cutoff, other.training_data, other.retired) == ("", "", "")
