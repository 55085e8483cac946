"""Any input gives a valid dataset or a svmatlas error, and written values are read back exactly."""

import io

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from svmatlas.core.errors import InvalidInput, TooLarge
from svmatlas.files import Layout, read_data

CELLS = ["1", "0", "-2.5", "1,5", "1.234", "", " ", "a", "b", "NA", "#", "# a", '"', "1e999", "²", "é", "\0"]
CELLS += ["yes", "5%", "$1", "1/2/24", "2024-01-31"]
PAIRS = ["1", "-1", "0:1", "1:2", "2:.5", "3:", ":", "qid:1", "#", "1:1e999", "99999999999:1", "a", "٣:1"]
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "target": st.sampled_from(["a", 1, 2, "²"]),
        "labeled": st.booleans(),
        "like": st.sampled_from([Layout(2, index_base=1), Layout(1, ("a",), "b", 2), Layout(2, None, None, 1)]),
        "allow_unlabeled": st.booleans(),
        "ignore": st.sampled_from(["b", 1, (1, 2)]),
        "header": st.booleans(),
        "skip_rows": st.integers(0, 2),
        "delimiter": st.sampled_from(",; '"),
        "decimal": st.sampled_from(".,"),
        "index_base": st.integers(0, 1),
        "drop_unseen": st.booleans(),
        "keep": st.sampled_from(["a", 1]),
        "drop_missing": st.booleans(),
        "precomputed": st.booleans(),
        "impute": st.booleans(),
        "categorical": st.sampled_from(["a", 1]),
        "numeric_target": st.booleans(),
        "copy_columns": st.sampled_from(["a", 2]),
    },
)


@st.composite
def generate_lines(draw, tokens, separators):
    rows = draw(st.lists(st.lists(st.sampled_from(tokens), max_size=4), max_size=5))
    return "\n".join(map(draw(st.sampled_from(separators)).join, rows)).encode()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "data"


def assert_valid_dataset_or_error(path, content, **options):
    path.write_bytes(content)
    try:
        data = read_data(path, **options)
    except InvalidInput, TooLarge:
        return
    assert data.X.shape == (len(data.unlabeled), data.layout.width)
    assert np.isfinite(data.X.data if scipy.sparse.issparse(data.X) else data.X).all()
    assert data.y is None or data.y.shape == data.unlabeled.shape


@given(generate_lines(CELLS, ",;\t ") | generate_lines(PAIRS, " ") | st.binary() | st.text().map(str.encode), OPTIONS)
def test_arbitrary_text_gives_valid_dataset_or_error(path, content, options):
    assert_valid_dataset_or_error(path, content, **options)


@given(st.sampled_from(["data", "indices", "indptr", "shape", "y", "X", "format"]), st.data())
def test_arbitrary_npz_array_gives_valid_dataset_or_error(path, name, data):
    dtype = data.draw(st.sampled_from(["i1", "i8", "u8", "f2", "f8", "?", "U1", "S1", "c8"]))
    odd = data.draw(arrays(dtype, array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3)))
    parts = {"data": [1, 2], "indices": [0, 1], "indptr": [0, 1, 2], "shape": [2, 2], "y": [0, 1]}
    np.savez(archive := io.BytesIO(), **parts | {name: odd})
    assert_valid_dataset_or_error(path, archive.getvalue())


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e300, 1e300)),
    st.sampled_from([",.", ";,", "\t.", "\t,", " ."]),
)
def test_float64_values_round_trip_exactly(path, X, style):
    delimiter, decimal = style
    rows = [[repr(value).replace(".", decimal) for value in row] for row in X.tolist()]
    names = [f"x{j}" for j in range(X.shape[1] + 1)]
    path.write_text("".join(delimiter.join(row) + "\n" for row in [names, *([*row, "1"] for row in rows)]))
    assert np.array_equal(read_data(path, decimal=decimal).X, X)
    path.write_text("".join("1" + "".join(f" {j}:{v!r}" for j, v in enumerate(row)) + "\n" for row in X.tolist()))
    assert np.array_equal(read_data(path).X.toarray(), X)
