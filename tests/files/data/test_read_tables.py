import gzip
import json

import numpy as np
import openpyxl
import pytest
from svmatlas.core.errors import InvalidInput
from svmatlas.files import Layout, read_data

VALID_CONTENT = "a,b,kind\n1.5,2,cat\n-3,4.25,dog\n5,6,cat\n7,8,dog\n"
BODY = VALID_CONTENT.partition("\n")[2]
X = [[1.5, 2], [-3, 4.25], [5, 6], [7, 8]]
Y = ["cat", "dog", "cat", "dog"]


def convert_to_decimal_commas(text):
    return text.replace(",", ";").replace(".", ",")


@pytest.fixture
def read_content(tmp_path):
    def read_content(content, *args, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(path, *args, **options)

    return read_content


@pytest.mark.parametrize(
    "content",
    [
        VALID_CONTENT,
        "\ufeff" + VALID_CONTENT,
        VALID_CONTENT.encode("utf-16"),
        gzip.compress(VALID_CONTENT.encode(), mtime=0),
        VALID_CONTENT.replace("\n", "\r\n"),
        VALID_CONTENT.replace("\n", "\r"),
        VALID_CONTENT.replace("\n", ",\n"),
        VALID_CONTENT.replace("\n", "\n\n") + ",,\n",
        VALID_CONTENT.replace(",", "\t"),
        VALID_CONTENT.replace(",", " "),
        VALID_CONTENT.replace(",", ", "),
        VALID_CONTENT.replace("-", "−"),
        convert_to_decimal_commas(VALID_CONTENT),
        "sep=;\n" + convert_to_decimal_commas(VALID_CONTENT),
        "My animals\n\n" + VALID_CONTENT,
        "My animals,,\nRows:,4,\n" + VALID_CONTENT,
        "# my data\n" + VALID_CONTENT.replace("5,6", "# a remark\n5,6"),
        "# " + VALID_CONTENT,
        "# " + VALID_CONTENT.replace(",", " "),
        "   a     b  kind\n 1.5     2   cat\n  -3  4.25   dog\n   5     6   cat\n   7     8   dog\n",
        "a,b,kind\n" + BODY.replace("1.5", '"1,5"').replace("4.25", '"4,25"'),
    ],
)
def test_equivalent_syntax_gives_the_same_dataset(read_content, content):
    data = read_content(content)
    assert (data.X.tolist(), data.y.tolist(), data.X.dtype) == (X, Y, np.float64)
    assert data.layout == Layout(2, ("a", "b"), "kind", 3, text_labels=True)
    assert data.unlabeled.tolist() == [False] * 4


@pytest.mark.parametrize(
    "content", [BODY, convert_to_decimal_commas(BODY), "Title\n" + BODY, BODY.replace("\n", ",\n")]
)
def test_no_header_keeps_the_first_row(read_content, content):
    data = read_content(content, name="no_extension")
    assert (data.X.tolist(), data.y.tolist(), data.layout.feature_names) == (X, Y, None)


@pytest.mark.parametrize("word", ["é", "Größe", "niño"])
def test_cp1252_is_detected_from_one_late_character(read_content, word):
    assert read_content(("x,y\n" + "1.5,a\n" * 40_000 + f"2,{word}\n").encode("cp1252")).y[-1] == word


def test_explicit_encoding_is_used(read_content):
    content = "x,y\n1,кот\n".encode("cp1251")
    assert read_content(content, encoding="cp1251").y.tolist() == ["кот"]
    with pytest.raises(InvalidInput, match="Cannot read the file as utf-8"):
        read_content(content, encoding="utf-8")


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8"])
def test_prediction_reads_unicode_or_the_training_code_page(read_content, encoding):
    layout = read_content("x,y\n1,кот\n".encode("cp1251"), encoding="cp1251").layout
    assert read_content("x,y\n2,кот\n".encode(encoding), like=layout).y.tolist() == ["кот"]


def test_cp1252_header_with_a_comma_is_read(read_content):
    data = read_content("größe, cm;länge;qualität\n1,5;2;très bon\n3;4,5;médiocre\n".encode("cp1252"))
    assert data.layout.feature_names == ("größe, cm", "länge")
    assert (data.X.tolist(), data.y.tolist()) == ([[1.5, 2], [3, 4.5]], ["très bon", "médiocre"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["+1", "-1", "1.0"], [1, -1, 1]),
        (["0.5", "2", "2"], [0.5, 2.0, 2.0]),
        (["01", "1", "2"], ["01", "1", "2"]),
        (["mild", "None", "severe"], ["mild", "None", "severe"]),
        (["+", "-", "+"], ["+", "-", "+"]),
        (["A", "A+", "A-"], ["A", "A+", "A-"]),
        ([".5", "2", "2"], [0.5, 2.0, 2.0]),
        (["é", "e\u0301", "x"], ["é", "é", "x"]),
        (["9007199254740993", "9007199254740992"], ["9007199254740993", "9007199254740992"]),
    ],
)
def test_labels_are_parsed_as_numbers_or_text(read_content, cells, expected):
    assert repr(read_content("x,y\n" + "".join(f"1,{label}\n" for label in cells)).y.tolist()) == repr(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no data"),
        ("a,b,y\n", "no rows"),
        (VALID_CONTENT.replace("4.25", "?"), r"Line 3, column 2 \('b'\): '\?'"),
        (VALID_CONTENT.replace("4.25", ""), r"Line 3, column 2 \('b'\): the value is missing"),
        (VALID_CONTENT.replace("4.25", "inf"), "Line 3.*'inf'"),
        (VALID_CONTENT.replace("4.25", "1_0"), "Line 3.*'1_0'"),
        (VALID_CONTENT.replace("-3", "####"), "Line 3.*'####'"),
        (VALID_CONTENT.replace("4.25,dog", "4.25"), "Line 3: the label is missing"),
        (VALID_CONTENT.replace("4.25", "4,25"), "Line 3, column 4: 'dog' is outside"),
        (BODY.replace("4.25", "4,25"), "Line 2, column 4: 'dog' is outside"),
        (VALID_CONTENT.replace("4.25", '"4,25"'), "Line 3.*'4,25'.*decimal"),
        (VALID_CONTENT.replace("6,cat", '6,"cat'), "Line 4 is not valid CSV"),
        (VALID_CONTENT.replace("6,cat", "6,cat\0"), "NUL|control characters"),
        (VALID_CONTENT.replace("6,cat", "6,#N/A"), "'#N/A' on line 4"),
        (VALID_CONTENT.replace("a,b", "a,a"), "both named 'a'"),
        ("a,b,kind\ncm,cm,\n" + BODY, "Line 2.*'cm'"),
        ("a,kind\n" + BODY, "names end before column 3"),
        ("NA,NA,cat\n" + BODY, "Line 1, column 1"),
        ("1.5\n2.5\n", "No column is left"),
        (gzip.compress(VALID_CONTENT.encode(), mtime=0)[:-9], "truncated"),
        (b"PK\x03\x04 and no more", "truncated"),
    ],
)
def test_error_names_location_and_cause(read_content, content, message):
    with pytest.raises(InvalidInput, match=message):
        read_content(content)


@pytest.mark.parametrize(
    ("content", "message", "options", "features"),
    [
        ("x;y\n1.234;a\n5;b\n", "Line 2.*'1.234'.*decimal=", {"decimal": ","}, [[1234], [5]]),
        ("x;y\n1.234;a\n5;b\n", "decimal=", {"decimal": "."}, [[1.234], [5]]),
        ("x\ty\n1,234\ta\n5\tb\n", "decimal=", {"decimal": "."}, [[1234], [5]]),
        ("2020,y\n1,1\n2,0\n", "Line 1.*header=", {"header": True}, [[1], [2]]),
        ("400,y\n1,a\n2,a\n", "header=", {"header": True}, [[1], [2]]),
        ("4,b\n1,a\n2,a\n", "header=", {"header": False}, [[4], [1], [2]]),
        ("0,1,2\n5,6,1\n7,8,0\n", "header=", {"header": True}, [[5, 6], [7, 8]]),
        (",x,y\n0,5,a\n1,6,b\n", "ignore=1", {"ignore": 1}, [[5], [6]]),
        ("id,x,y\nAl,5,a\nBo,6,b\n", "ignore", {"ignore": ["id"]}, [[5], [6]]),
        ("y,x\na,5\nb,6\n", "target", {"target": "Y"}, [[5], [6]]),
        ("a,5\nb,6\na,7\n", "target", {"target": "1"}, [[5], [6], [7]]),
        ("by,me\nx,y\n5,a\n6,b\n", "skip_rows", {"skip_rows": 1}, [[5], [6]]),
        ("x!y\n5!a\n6!b\n", "delimiter", {"delimiter": "!"}, [[5], [6]]),
        ("x,y\n5,a\n6,A\n", "'A' on line 3.*exact_labels", {"exact_labels": True}, [[5], [6]]),
        ("x,y\n5,1\n6,NA\n", "'NA' on line 3.*exact_labels", {"exact_labels": True}, [[5], [6]]),
    ],
)
def test_recommended_option_resolves_the_error(read_content, content, message, options, features):
    with pytest.raises(InvalidInput, match=message):
        read_content(content)
    assert read_content(content, **options).X.tolist() == features


@pytest.mark.parametrize("content", ["x;y\n1.234,5;a\n0,25;b\n", 'x,y\n"1,234.5",a\n0.25,b\n'])
def test_a_number_with_both_marks_needs_no_option(read_content, content):
    assert read_content(content).X.tolist() == [[1234.5], [0.25]]


def test_one_unambiguous_cell_determines_the_thousands_separator(read_content):
    assert read_content("x;y\n1.234,5;a\n5.678;b\n").X.tolist() == [[1234.5], [5678]]


def test_missing_file_error_names_the_path(tmp_path):
    with pytest.raises(InvalidInput, match=r"absent\.csv: Cannot read"):
        read_data(tmp_path / "absent.csv")


def test_allow_unlabeled_marks_rows_without_labels(read_content):
    data = read_content("1,2,\n3,4,1\n5,6\n7,8,-1\n", allow_unlabeled=True)
    assert data.unlabeled.tolist() == [True, False, True, False]
    assert (data.X[:, 1].tolist(), data.y[~data.unlabeled].tolist()) == ([2, 4, 6, 8], [1, -1])


def test_labeled_false_reads_features_only(read_content):
    assert read_content("1.5\n2.5\n", labeled=False).X.tolist() == [[1.5], [2.5]]
    data = read_content(VALID_CONTENT, "kind", labeled=False)
    assert (data.X.tolist(), data.y) == (X, None)


def test_prediction_matches_columns(read_content):
    layout = Layout.from_dict(json.loads(json.dumps(read_content(VALID_CONTENT).layout.to_dict())))
    assert layout == read_content(VALID_CONTENT).layout
    for content, labels in [
        ("kind,note,B,a\n1,new,2,3\n", ["1"]),
        ("b,a\n2,3\n", None),
        ("a,b,kind\n3,2,\n", None),
        ("3,2,cat\n", ["cat"]),
        ("3,2\n", None),
    ]:
        data = read_content(content, like=layout)
        assert (data.X.tolist(), None if data.y is None else data.y.tolist()) == ([[3, 2]], labels)
    with pytest.raises(InvalidInput, match="needs the columns 'b'"):
        read_content("a,c\n1,2\n", like=layout)
    with pytest.raises(InvalidInput, match="4 feature columns and the model has 2"):
        read_content("1,2,3,4\n", like=layout)


def test_prediction_uses_training_label_position(read_content):
    data = read_content("1,7,8\n", like=read_content("1,5,6\n-1,3,4\n", 1).layout)
    assert (data.X.tolist(), data.y.tolist()) == ([[7, 8]], [1])


@pytest.mark.parametrize("fields", [{}, {"width": 0}, {"width": 2, "feature_names": ["a"]}, []])
def test_invalid_layout_is_rejected(fields):
    with pytest.raises(InvalidInput, match="layout"):
        Layout.from_dict(fields)


def test_a_long_table_is_exact_and_keeps_its_line_numbers(read_content):
    values = np.random.default_rng(0).normal(size=(6000, 20))
    content = "".join(",".join(map(repr, row)) + ",1\n" for row in values.tolist())
    assert np.array_equal(read_content(content).X, values)
    with pytest.raises(InvalidInput, match="Line 6001, column 2"):
        read_content(content + "1,x\n")


def test_xlsx_workbooks_are_read(tmp_path):
    path, book = tmp_path / "book.xlsx", openpyxl.Workbook()
    book.active.append(["Notes only"])
    sheet = book.create_sheet("Data")
    for row in [["Title"], [], [None, "a", "b", "y"], [None, 0.1, "2", 1], [None, 1.234, 4, -1]]:
        sheet.append(row)
    book.save(path)
    data = read_data(path)
    assert (data.X.tolist(), data.y.tolist()) == ([[0.1, 2], [1.234, 4]], [1, -1])

    book.copy_worksheet(sheet)["C5"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(InvalidInput, match="sheet="):
        read_data(path)
    assert read_data(path, sheet="Data", decimal=",").X.tolist() == data.X.tolist()
    with pytest.raises(InvalidInput, match=r"Line 5, column 3 \('b'\): '#DIV/0!'"):
        read_data(path, sheet="Data Copy")


def make_table(header, first_column):
    rows = [f"{value},{index / 8},{'ab'[index % 2]}\n" for index, value in enumerate(first_column)]
    return header + "".join(rows)


NONCONSECUTIVE_IDS = [7 * index**2 + 1000 for index in range(12)]
IDENTIFIER_NAMES = ["id", "ID", "User ID", "PassengerId", "patient_id", "userid", "rownames", "Unnamed: 0", "Sl. No."]


@pytest.mark.parametrize(
    ("header", "values"),
    [
        *((f"{name},u,kind\n", NONCONSECUTIVE_IDS) for name in IDENTIFIER_NAMES),
        ("Sample code number,u,kind\n", [*NONCONSECUTIVE_IDS, 1000]),
        ("X,u,kind\n", range(1, 13)),
        ("case,u,kind\n", [5 * index % 12 for index in range(12)]),
        ("", range(101, 113)),
    ],
)
def test_identifier_column_requires_ignore_or_keep(read_content, header, values):
    content = make_table(header, values)
    with pytest.raises(InvalidInput, match=r"column 1.*ignore=1.*keep=1"):
        read_content(content)
    assert read_content(content, ignore=1).X.shape == (len(values), 1)
    assert read_content(content, keep=1).X[:, 0].tolist() == list(values)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("income", NONCONSECUTIVE_IDS),
        ("lipid", NONCONSECUTIVE_IDS),
        ("glycemic index", NONCONSECUTIVE_IDS),
        ("year", range(1990, 2002)),
        ("store_id", [1, 2, 3] * 4),
        ("index", [value + 0.5 for value in NONCONSECUTIVE_IDS]),
        ("Pclass", [1, 2, 3] * 4),
    ],
)
def test_ordinary_first_column_is_a_feature(read_content, name, values):
    assert read_content(make_table(f"{name},u,kind\n", values)).X[:, 0].tolist() == list(values)


def test_identifier_does_not_shift_columns_in_prediction(read_content):
    layout = read_content(BODY).layout
    content = "".join(f"{index},0.5,1.5\n" for index in range(12))
    with pytest.raises(InvalidInput, match="ignore=1"):
        read_content(content, like=layout)
    assert read_content(content, like=layout, ignore=1).X.tolist() == [[0.5, 1.5]] * 12


@pytest.mark.parametrize("name", ["Class", "label", "TARGET", "y", "class_label"])
def test_label_name_in_first_column_requires_target(read_content, name):
    content = f"{name},u,v\n1,0.5,3\n0,1.5,4\n"
    with pytest.raises(InvalidInput, match="target=1 or target=3"):
        read_content(content)
    assert read_content(content, target=1).y.tolist() == [1, 0]
    assert read_content(content, target=3).y.tolist() == [3, 4]


@pytest.mark.parametrize("header", ["x,y,colour", "y,x,colour", "class,age,survived"])
def test_unambiguous_last_column_is_the_label(read_content, header):
    assert read_content(f"{header}\n1,0,3\n0,1,4\n").y.tolist() == [3, 4]


@pytest.mark.parametrize(
    ("classes", "mark"),
    [*((["no", "yes"], mark) for mark in ["?", "NA", "n/a", "NaN", "NULL", "-"]), ([0, 1], "None"), ([0, 1], "-999")],
)
def test_missing_label_mark_is_not_a_class(read_content, classes, mark):
    content = f"u,kind\n5,{classes[0]}\n6,{mark}\n7,{classes[1]}\n"
    with pytest.raises(InvalidInput, match=r"[Ll]ine 3.*missing.*drop_missing=True.*exact_labels=True"):
        read_content(content)
    data = read_content(content, drop_missing=True)
    assert (data.X.tolist(), repr(data.y.tolist()), data.skipped_rows) == ([[5], [7]], repr(classes), (1,))
    assert str(read_content(content, exact_labels=True).y[1]) == mark


def test_missing_label_mark_is_an_unlabelled_row(read_content):
    assert read_content("u,kind\n5,a\n6,?\n7,b\n", allow_unlabeled=True).unlabeled.tolist() == [False, True, False]


@pytest.mark.parametrize(("label", "variant"), [("1.0", "1.0*"), ("1", "1.0*"), ("yes", "yes?"), ("a", "*a")])
def test_annotated_label_requires_exact_labels(read_content, label, variant):
    content = f"u,kind\n5,{label}\n6,{variant}\n7,0\n"
    with pytest.raises(InvalidInput, match=r"line 3 resembles.*exact_labels=True"):
        read_content(content)
    assert read_content(content, exact_labels=True).y.tolist() == [label, variant, "0"]


def test_drop_missing_omits_incomplete_rows_only(read_content):
    content = "u,v,kind\n1,?,0\n2,3,1\n,,\n,4,1\n5,6,0\n"
    with pytest.raises(InvalidInput, match="drop_missing=True"):
        read_content(content)
    data = read_content(content, drop_missing=True)
    assert (data.X.tolist(), data.y.tolist(), data.row_indices.tolist()) == ([[2, 3], [5, 6]], [1, 0], [1, 4])
    with pytest.raises(InvalidInput, match="'x' is not a number"):
        read_content(content.replace("?", "x"), drop_missing=True)


def test_integer_that_float64_rounds_is_rejected(read_content):
    with pytest.raises(InvalidInput, match=rf"Line 3, column 2 \('b'\): float64 rounds the integer {2**53 + 1}"):
        read_content(VALID_CONTENT.replace("4.25", str(2**53 + 1)))
    for text in (str(2**53), f"{2**53 + 1}.0"):
        assert read_content(VALID_CONTENT.replace("4.25", text)).X[1, 1] == 2**53


def test_notes_report_what_was_detected(read_content):
    assert read_content(VALID_CONTENT).notes == read_content(BODY, header=False).notes == ()
    assert "line 1 is data" in read_content("400,410,420\n1,2,0\n3,4,1\n").notes[0]
    assert "1252" in read_content("größe,qualität\n1,très bon\n2,médiocre\n".encode("cp1252")).notes[0]
