"""Compressed files, ARFF, MAT-files and R's tables, and the limits on what a file may expand to."""

import bz2
import datetime
import gzip
import io
import lzma
import tracemalloc
import zipfile

import numpy as np
import openpyxl
import pytest
import scipy.io
import scipy.sparse
from svmatlas.core.errors import InvalidInput, TooLarge
from svmatlas.files import decompression, read_data

X = [[1.5, 2], [-3, 4], [5, 6]]
ARFF_HEADER = """% a comment
@RELATION toy
@attribute\t'u value' REAL
@attribute color {red, 'dark, blue'}
@attribute day date "yyyy-MM-dd"
@attribute kind {no,yes}
@data
"""


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, **options):
        (tmp_path / "data").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(tmp_path / "data", **options)

    return read_content


def create_mat_file(**variables):
    scipy.io.savemat(output := io.BytesIO(), variables, do_compression=True)
    return output.getvalue()


@pytest.mark.parametrize("codec", [gzip, bz2, lzma])
def test_compressed_file_is_read_within_the_limit(read_content, monkeypatch, codec):
    content = codec.compress(b"1 1:2\n-1 2:3\n")
    assert read_content(content).X.toarray().tolist() == [[2, 0], [0, 3]]
    with pytest.raises(InvalidInput, match="truncated"):
        read_content(content[:-9])
    monkeypatch.setattr(decompression.check_expanded_size, "__defaults__", (2**16,))
    with pytest.raises(TooLarge, match="limit of 65,536"):
        read_content(codec.compress(bytes(2**17)))


@pytest.mark.parametrize("member_name", ["X.npy", "xl/sharedStrings.xml"])
def test_zip_archive_is_rejected_by_its_declared_size(read_content, member_name):
    with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
        archive.writestr(member_name, "0")
        archive.getinfo(member_name).file_size = 8 * 10**9
    with pytest.raises(TooLarge, match="expands"):
        read_content(output.getvalue())


def test_stray_cell_takes_little_memory(read_content):
    workbook = openpyxl.Workbook()
    for row in [["u", "kind"], [1, "a"], [2, "b"]]:
        workbook.active.append(row)
    workbook.active["XFD100000"] = "stray"
    workbook.save(output := io.BytesIO())
    tracemalloc.start()
    try:
        with pytest.raises(InvalidInput, match="Line 100000, column 16384: 'stray' is outside"):
            read_content(output.getvalue())
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def create_workbook(rows, distant_cell=None):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    if distant_cell:
        workbook.create_sheet("Notes")[distant_cell] = "note"
    workbook.save(output := io.BytesIO())
    return output.getvalue()


def replace_in_workbook(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(output := io.BytesIO(), "w") as target:
        assert old in source.read("xl/worksheets/sheet1.xml")
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return output.getvalue()


@pytest.mark.parametrize("distant_cell", [None, "Z5000"])
def test_dense_and_sparse_workbooks_give_the_same_cells(read_content, distant_cell):
    columns = {
        "u": [3, 0.1],
        "member": [True, False],
        "joined": [datetime.datetime(1970, 1, 2), datetime.datetime(1970, 1, 3, 12)],
        "kind": ["007", "b"],
    }
    content = create_workbook([list(columns), *zip(*columns.values(), strict=True)], distant_cell)
    data = read_content(content, copy_columns=list(columns))
    assert data.X.tolist() == [[3, 1, 1], [0.1, 0, 2.5]]
    assert repr(data.copied_columns) == repr(columns)


def test_stray_cell_is_found_despite_a_wrong_dimension(read_content):
    content = create_workbook([["u", "kind"], [1, "a"], [2, "b"], ["stray"]])
    content = replace_in_workbook(content, b'<row r="4"><c r="A4"', b'<row r="900000"><c r="XFD900000"')
    with pytest.raises(InvalidInput, match="Line 900000, column 16384: 'stray' is outside"):
        read_content(content)


def test_workbook_integer_that_float64_rounds_is_rejected(read_content):
    content = replace_in_workbook(create_workbook([["u", "kind"], [77, "a"]]), b">77<", b">9007199254740993<")
    with pytest.raises(InvalidInput, match="float64 rounds the integer 9007199254740993"):
        read_content(content)


def test_wide_table_is_read(read_content):
    values = np.random.default_rng(0).integers(10, 99, (3, 20_000)) / 4
    rows = [[f"x{index}" for index in range(20_001)], *([*map(str, row), "a"] for row in values.tolist())]
    assert np.array_equal(read_content("\n".join(map(";".join, rows)).replace(".", ",")).X, values)


def test_arff_is_read_dense_and_sparse(read_content):
    data = read_content(ARFF_HEADER + "1.5,'dark, blue',1970-01-02,yes\n% a comment\n{2 1970-01-03}\n")
    assert data.layout.feature_names == ("u value", "color=dark, blue", "color=red", "day")
    assert (data.X.tolist(), data.y.tolist()) == ([[1.5, 1, 0, 1], [0, 0, 1, 2]], ["yes", "no"])


@pytest.mark.parametrize(
    ("row", "message"), [("?,red,1970-01-02,no", "Line 9, column 1.*missing"), ("1,pink,1970-01-02,no", "Line 9.*ARFF")]
)
def test_arff_error_names_the_line(read_content, row, message):
    with pytest.raises(InvalidInput, match=message):
        read_content(f"{ARFF_HEADER}1,red,1970-01-02,no\n{row}\n")


@pytest.mark.parametrize(
    ("variables", "expected_labels"),
    [
        ({"X": X, "y": [1, 2, 1], "other": np.eye(3)}, [1, 2, 1]),
        ({"inst": scipy.sparse.csc_array(X), "classes": [[1.0], [2.0], [1.0]]}, [1, 2, 1]),
        ({"x": np.transpose(X), "Y": np.array(["a", "bc", "a"], dtype=object)}, ["a", "bc", "a"]),
        ({"X": X, "y": ["a", "bc", "a"]}, ["a", "bc", "a"]),
    ],
)
def test_mat_file_is_read(read_content, variables, expected_labels):
    data = read_content(create_mat_file(**variables))
    assert (scipy.sparse.csr_array(data.X).toarray().tolist(), data.y.tolist()) == (X, expected_labels)


def test_invalid_mat_file_is_rejected(read_content):
    with pytest.raises(InvalidInput, match=r"variables are.*'first'.*'second'"):
        read_content(create_mat_file(first=X, second=X))
    with pytest.raises(InvalidInput, match="truncated"):
        read_content(create_mat_file(X=X, y=[1, 2, 1])[:-20])


def test_array_with_nan_is_imputed_on_request(read_content):
    content = create_mat_file(X=[[1, 2], [np.nan, 4], [5, 6]], y=[1, 2, 1])
    with pytest.raises(InvalidInput, match=r"(?s)X\[1, 0\].*impute=True"):
        read_content(content)
    assert read_content(content, impute=True).X[:, 0].tolist() == [1, 3, 5]


@pytest.mark.parametrize(
    "content",
    [
        '"u" "v" "kind"\n"1" 1.5 2 "a"\n"2" -3 4 "b"\n"7" 5 6 "a"\n',
        '"u"\t"v"\t"kind"\n"Fiat 128"\t1.5\t2\t"a"\n"Volvo"\t-3\t4\t"b"\n"Honda"\t5\t6\t"a"\n',
        '"","u","v","kind"\n"1",1.5,2,"a"\n"2",-3,4,"b"\n"3",5,6,"a"\n',
        "u v kind  \n1 1.5 2 a \n2 -3 4 b \n3 5 6 a\n",
        "u v kind\n1 1.5 2 a\n2 -3 4 b\n3 5 6 a\n",
    ],
)
def test_row_names_from_r_are_not_features(read_content, content):
    data = read_content(content)
    assert (data.X.tolist(), data.y.tolist(), data.layout.feature_names) == (X, ["a", "b", "a"], ("u", "v"))
