import pytest
from hypothesis import given, strategies as st

from rnnlab.config.factory_spec import parse_spec
from rnnlab.models.specification import ModelSpec
from rnnlab.utils.errors import InputError


@given(
    st.integers(1, 16_384), st.booleans(), st.floats(-1e30, 1e30), st.sampled_from(["uniform", "identity"])
)
def test_spec_round_trips_through_its_string(hidden, peepholes, gain, init):
    spec = ModelSpec.parse("lstm").replace_options(
        {"gain": gain, "hidden": hidden, "peepholes": peepholes, "init": init}
    )
    assert ModelSpec.parse(str(spec)) == spec


def test_spec_ignores_case_whitespace_and_option_order():
    spec = ModelSpec.parse(" LSTM: Forget-Bias = 2, peepholes=True ,hidden=1e1,")
    assert str(spec) == "lstm:hidden=10,peepholes=true,forget_bias=2.0"


def test_parse_spec_accepts_colons_and_commas_in_path():
    assert parse_spec(r"C:\a,b\cells.py:leaky:leak=0.9") == (r"C:\a,b\cells.py:leaky", {"leak": "0.9"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lstn", "Unknown model 'lstn'. Did you mean 'lstm'"),
        ("lstm:hiden=3", "Did you mean 'hidden'"),
        ("lstm:64", "name=value"),
        ("lstm:hidden=0", "hidden must be from 1 to 16,384, got 0"),
        ("lstm:hidden=2.5", "hidden must be an integer"),
        ("lstm:hidden=true", "hidden must be an integer"),
        ("lstm:hidden=3,hidden=4", "given twice"),
        ("lstm:gain=nan", "gain must be a finite number"),
        ("lstm:peepholes=maybe", "true or false"),
        ("srn:activation=tan", "Did you mean 'tanh'"),
        ("nowhere.py:cell", "No such file"),
    ],
)
def test_invalid_spec_error_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        ModelSpec.parse(text)


def test_custom_file_errors_name_the_function_or_line(tmp_path):
    source_path = tmp_path / "custom.py"
    source_path.write_text("def leaky():\n    return 3\n")
    with pytest.raises(InputError, match="Did you mean 'leaky'"):
        ModelSpec.parse(f"{source_path}:leeky")
    with pytest.raises(InputError, match="must return a Cell or a Network, got int"):
        ModelSpec.parse(f"{source_path}:leaky").build_model()
    source_path.write_text("\n1 / 0\n")
    with pytest.raises(InputError, match=r"ZeroDivisionError.*custom.py, line 2"):
        ModelSpec.parse(f"{source_path}:leaky")
