import gzip

import pytest
from svmatlas.core.errors import InvalidInput, TooLarge
from svmatlas.files import Layout, read_data

VALID_CONTENT = "+1 1:0.5 3:-2e1\n-1\n-1 2:.25\n"


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, **options):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(tmp_path / "data", **options)

    return read_content


@pytest.mark.parametrize(
    "content",
    [
        VALID_CONTENT,
        "\ufeff" + VALID_CONTENT,
        VALID_CONTENT.encode("utf-16"),
        gzip.compress(VALID_CONTENT.encode(), mtime=0),
        "#top\r" + VALID_CONTENT.replace("\n", " # é\r\r"),
        VALID_CONTENT.replace(" ", "\t"),
        VALID_CONTENT.replace("1:0.5 3:-2e1", "qid:7 3:-2e1 1:0.5"),
    ],
)
def test_equivalent_syntax_gives_the_same_dataset(read_content, content):
    data = read_content(content)
    assert data.X.toarray().tolist() == [[0.5, 0, -20], [0, 0, 0], [0, 0.25, 0]]
    assert (data.X.format, data.y.dtype.kind, data.y.tolist()) == ("csr", "i", [1, -1, -1])
    assert data.layout == Layout(3, index_base=1)


@pytest.mark.parametrize(
    "line",
    [
        "1 1:nan",
        "1 1:1e999",
        "1 1:1_0",
        "1 1:0,5",
        "1 2:1 1:1 2:3",
        "1 -1:2",
        "1 1:",
        "nan 1:1",
        "1,2 1:1",
        "1:1",
    ],
)
def test_syntax_error_names_its_line(read_content, line):
    with pytest.raises(InvalidInput, match="Line 5: "):
        read_content(f"{VALID_CONTENT}\n{line}\n1 1:1\n")


@pytest.mark.parametrize("index", [str(2**31 - 1), str(2**31), str(2**64), "9" * 5000], ids=len)
def test_index_above_limit_is_rejected(read_content, index):
    with pytest.raises(TooLarge, match=r"Line 2.*Renumber"):
        read_content(f"1 1:1\n1 {index}:1\n")


def test_prediction_uses_training_index_base_and_feature_count(read_content):
    layout = read_content("1 0:1 3:1\n").layout
    assert read_content("1 1:5\n", like=layout).X.toarray().tolist() == [[0, 5, 0, 0]]
    assert read_content("1:5\n", like=layout).y is None
    with pytest.raises(InvalidInput, match=r"Line 1: index 4.*drop_unseen"):
        read_content("1 1:5 4:1\n", like=layout)
    assert read_content("1 1:5 4:1\n", like=layout, drop_unseen=True).X.toarray().tolist() == [[0, 5, 0, 0]]
    with pytest.raises(InvalidInput, match="index 0"):
        read_content("1 0:5\n", like=Layout(4, index_base=1))


def test_ambiguous_index_base_is_rejected_for_table_layout(read_content):
    with pytest.raises(InvalidInput, match="index_base"):
        read_content("1 1:5\n", like=Layout(2))
    assert read_content("1 1:5\n", like=Layout(2), index_base=0).X.toarray().tolist() == [[0, 5]]
    assert read_content("1 2:5\n", like=Layout(2)).X.toarray().tolist() == [[0, 5]]


def test_labels_may_be_absent(read_content):
    assert read_content("1 1:1\n2:1\n", allow_unlabeled=True).unlabeled.tolist() == [False, True]
    assert read_content("1 1:1\n2:1\n", labeled=False).y is None


def test_target_option_is_rejected(read_content):
    with pytest.raises(InvalidInput, match="no columns to choose"):
        read_content(VALID_CONTENT, target=1)


@pytest.mark.parametrize("line", [f"1 1:{2**53 + 1}", f"{2**53 + 1} 1:1", f"1 1:-{2**53 + 1}"])
def test_integer_that_float64_rounds_is_rejected(read_content, line):
    with pytest.raises(InvalidInput, match="Line 4: float64 rounds"):
        read_content(VALID_CONTENT + line)
    assert read_content(f"1 qid:{2**53 + 1} 1:{2**60}").X[0, 0] == 2**60


GRAM_LINES = ["1 0:1 1:4 2:1\n", "-1 0:2 1:1 2:5 3:2\n", "-1 0:3 2:2 3:6\n"]


@pytest.mark.parametrize("lines", [GRAM_LINES, GRAM_LINES[::-1]])
def test_precomputed_format_gives_the_gram_matrix_in_serial_order(read_content, lines):
    data = read_content("".join(lines))
    assert data.is_precomputed
    assert (data.X.toarray().tolist(), data.y.tolist()) == ([[4, 1, 0], [1, 5, 2], [0, 2, 6]], [1, -1, -1])
    for layout in (data.layout, Layout(3)):
        assert read_content("1 0:9 1:7 3:8\n", like=layout, precomputed=True).X.toarray().tolist() == [[7, 0, 8]]


@pytest.mark.parametrize("content", ["".join(GRAM_LINES[:2]), "".join(GRAM_LINES).replace("1:1 ", "1:3 ")])
def test_incomplete_or_asymmetric_gram_matrix_requires_index_base(read_content, content):
    with pytest.raises(InvalidInput, match=r"precomputed format.*index_base=0"):
        read_content(content)
    data = read_content(content, index_base=0)
    assert (data.X.shape[1], data.is_precomputed) == (4, False)


def test_integer_feature_at_index_0_is_not_a_serial_number(read_content):
    data = read_content("1 0:3 1:4 2:1\n-1 0:1 1:1 3:2\n-1 0:7 2:2\n")
    assert (data.X.shape, data.is_precomputed) == ((3, 4), False)
