"""Errors and warnings carry their details as attributes."""

import inspect
import pickle
from string.templatelib import Template

import numpy as np
import pytest
import svmatlas as sa
from svmatlas.cli.terminal import _format_diagnostic
from svmatlas.core.errors import InconsistentBounds, KernelMismatch
from svmatlas.core.messages import RAISE_TIME_LIMIT, Location, Parameter, Remedy
from svmatlas.files import remedies

X = [[0.0, 1.0], [1.0, 0.0], [2.0, 2.0]]
Y = [0, 1, 1]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"X": [[0, 1], [1, 0], [2, np.nan]]}, ("not_finite", "X", 2, 1)),
        ({"X": [[0, 1], ["a", 0], [2, 2]]}, ("not_numeric", "X", 1, 0)),
        ({"y": [0, None, 1]}, ("missing_label", "y", 1, None)),
        ({"sample_weight": [1, 1, -1]}, ("out_of_range", "sample_weight", 2, None)),
        ({"C": -1}, ("invalid_value", "C", None, None)),
    ],
)
def test_invalid_input_has_fields_before_and_after_pickling(arguments, expected):
    with pytest.raises(sa.InvalidInput) as caught:
        sa.SoftMargin(**{"X": X, "y": Y} | arguments)
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.kind, error.parameter, error.row, error.column) == expected
        assert error.args == (str(caught.value),)


@pytest.mark.parametrize(
    "error",
    [
        sa.InvalidInput("text"),
        sa.InvalidInput(),
        sa.IndefiniteKernel(t"at {Location(3)}", -1.0),
        sa.NotCertifiedWarning(t"Raise {RAISE_TIME_LIMIT}.", kind="limit"),
        InconsistentBounds(2.0, 1.0),
        KernelMismatch(4, 1.0, 2.0),
    ],
)
def test_pickling_preserves_type_message_and_attributes(error):
    restored = pickle.loads(pickle.dumps(error))
    assert (type(restored), str(restored), vars(restored)) == (type(error), str(error), vars(error))


def test_renumbering_changes_locations_and_not_text():
    label = "row 1"
    error = sa.InvalidInput(t"{label!r} at {Location(0, 1)}")
    error.add_prefix("column 0.csv: ")
    error.renumber_rows(np.array([7, 9]))
    assert str(error) == "column 0.csv: 'row 1' at row 7, column 9"
    assert (error.row, error.column) == (7, 9)


def test_command_line_adds_options_to_structured_parts_only():
    error = sa.InvalidInput(t"Column cv is bad. Set {Parameter('cv')} or {Remedy('solver', 'auto')}.")
    assert _format_diagnostic(error) == "Column cv is bad. Set --folds or --solver auto."
    assert _format_diagnostic(sa.InvalidInput("No column time_limit.")) == "No column time_limit."


def test_time_limit_warning_has_kind_and_remedy():
    rng = np.random.default_rng(0)
    problem = sa.SoftMargin(rng.normal(size=(60, 2)), np.arange(60) % 2)
    with pytest.warns(sa.NotCertifiedWarning) as caught:
        sa.solve(problem, time_limit=0)
    assert caught[0].message.kind == "limit"
    assert caught[0].message.remedies == (RAISE_TIME_LIMIT,)


def test_every_file_remedy_is_a_keyword_of_read_data_with_an_option():
    keywords = inspect.signature(sa.read_data).parameters
    constants = [value for value in vars(remedies).values() if isinstance(value, Remedy | Template)]
    assert constants
    for constant in constants:
        error = sa.InvalidInput(t"{constant}")
        assert error.remedies
        for remedy in error.remedies:
            assert remedy.name in keywords
            assert "--" in _format_diagnostic(sa.InvalidInput(t"{remedy}"))


def test_remedy_of_a_file_error_can_be_applied(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("name,city,x,y\nAl,Rome,5,a\nBo,Oslo,6,b\n")
    with pytest.raises(sa.InvalidInput) as caught:
        sa.read_data(path)
    remedy = caught.value.remedies[0]
    assert sa.read_data(path, **{remedy.name: remedy.value}).X.tolist() == [[5], [6]]
