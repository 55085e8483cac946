"""Columns that are not plain numbers: their types, missing values, and the encoding that a model stores."""

import datetime
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import svmatlas as sa
from svmatlas.files import Layout, read_data

MIXED_TABLE = """id,color,member,price,joined,kind
007,red,yes,$10.50,2024-01-01,a
008,blue,no,$20.00,2024-01-03,b
010,red,,"$1,030",2024-01-05,a
020,,no,,2024-01-09,b
021,green,no,$40,2024-01-11,b
"""


@pytest.fixture
def read_text(tmp_path):
    def read_text(content, *args, **options):
        (tmp_path / "data.csv").write_text(content)
        return read_data(tmp_path / "data.csv", *args, **options)

    return read_text


def make_table(cells):
    return "u\tv\tkind\n" + "".join(f"{index % 2}\t{cell}\t{'ab'[index % 2]}\n" for index, cell in enumerate(cells))


def count_days(year, month, day):
    return (datetime.date(year, month, day) - datetime.date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["yes", "No", "YES"], [1, 0, 1]),
        (["TRUE", "FALSE", "1"], [1, 0, 1]),
        (["Y", "N", "N"], [1, 0, 0]),
        (["12.3%", "-5 %", "0.5", "150%"], [0.123, -0.05, 0.5, 1.5]),
        (["$1,200", "-$3", "($4)", "$-5", "6"], [1200, -3, -4, -5, 6]),
        (["1.200,50 €", "3,00 €"], [1200.5, 3]),
        (["1,234,567", "1,234", "12"], [1234567, 1234, 12]),
        (["1.234.567", "1.234", "12"], [1234567, 1234, 12]),
        (["1 234", "1'234", "12,34,567"], [1234, 1234, 1234567]),
        (["1970-01-02", "1970-01-03 12:00", "1970-01-04T06:00:00+06:00"], [1, 2.5, 3]),
        (["01/02/2024", "13/02/2024"], [count_days(2024, 2, 1), count_days(2024, 2, 13)]),
        (["1/2/24", "2/13/99 6:00 PM"], [count_days(2024, 1, 2), count_days(1999, 2, 13) + 0.75]),
        (["01.02.2024", "03.02.2024"], [count_days(2024, 2, 1), count_days(2024, 2, 3)]),
        (["5 March 1500", "Mar 6, 2024"], [count_days(1500, 3, 5), count_days(2024, 3, 6)]),
    ],
)
def test_formatted_cells_are_numbers(read_text, cells, expected):
    assert read_text(make_table(cells)).X[:, 1].tolist() == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "2", "1", "2o", "1"], r"Line 6, column 2 \('v'\): '2o' is not a number.*categorical"),
        (["2024-01-01", "2024-02-30", "2024-01-02"], "Line 3.*not a valid date"),
        (["13/01/2024", "01/13/2024"], "Line 3.*not a valid date"),
        (["01/02/2024", "03/02/2024"], "Line 2.*day_first=True"),
        (["$5", "€5"], "Line 3.*unit"),
        (["5%", "12"], "Line 3.*unit"),
        (["called twice", "moved away", "no answer"], r"free text in column 2 \('v'\).*ignore=2.*categorical=2"),
    ],
)
def test_invalid_column_is_rejected_by_name(read_text, cells, message):
    with pytest.raises(sa.InvalidInput, match=message):
        read_text(make_table(cells))


def test_options_override_the_inferred_type(read_text):
    assert read_text(make_table(["01/02/1970"]), day_first=True).X[0, 1] == 31
    assert read_text(make_table(["01/02/1970"]), day_first=False).X[0, 1] == 1
    assert read_text(make_table(["2", "4", "5more"]), categorical="v").X[:, 1:].tolist() == np.eye(3).tolist()


def test_categories_are_one_hot_encoded_and_described(read_text):
    data = read_text(make_table(["Red", "None", "red ", "Ｒed.", "AA", "Aa"]))
    assert data.layout.feature_names == ("u", "v=AA", "v=Aa", "v=None", "v=Red")
    assert data.X[:, 1:].tolist() == np.eye(4)[[3, 2, 3, 3, 0, 1]].tolist()
    assert data.notes == ("Encoded 'v': one 0/1 feature for each of 4 categories ('AA', 'Aa', 'None', 'Red').",)


@pytest.mark.parametrize("header", ["", "size,color,kind\n"])
def test_table_without_numbers_keeps_every_row(read_text, header):
    assert read_text(header + "big,red,a\nsmall,blue,b\nbig,blue,a\nsmall,red,b\n").y.tolist() == list("abab")


def test_prediction_without_header_keeps_a_row_of_categories(read_text):
    layout = read_text("big,red,a\nsmall,blue,b\nbig,blue,a\nsmall,red,b\n").layout
    assert read_text("big,red\nsmall,blue\n", like=layout).X.tolist() == [[1, 0, 0, 1], [0, 1, 1, 0]]


def test_prediction_rejects_percentages_for_plain_numbers(read_text):
    layout = read_text(make_table(["12", "30"])).layout
    with pytest.raises(sa.InvalidInput, match=r"percentages in column 2 \('v'\)"):
        read_text(make_table(["12%"]), like=layout)


def test_text_label_in_the_first_column_requires_target(read_text):
    with pytest.raises(sa.InvalidInput, match="target=1 or target=3"):
        read_text("a,0.5,1\nb,1.5,2\na,2.5,3\nb,3.5,4\n")


def test_missing_cells_are_reported_in_one_error(read_text):
    pattern = r"(?s)3 of 5 rows.*Line 5.*'color'.*Line 4.*'member'.*'price'.*'kind'.*drop_missing=True.*impute=True"
    with pytest.raises(sa.InvalidInput, match=pattern):
        read_text(MIXED_TABLE.replace("01,a", "01,?"), ignore="id")


def test_impute_uses_the_median_and_the_most_frequent_value(read_text):
    data = read_text(MIXED_TABLE, ignore="id", impute=True)
    assert data.X[2:4, :5].tolist() == [[0, 0, 1, 0, 1030], [0, 0, 1, 0, 30]]
    assert "Imputed 1 of 5 values of 'price' with the median, 30." in data.notes
    data = read_text(MIXED_TABLE.replace("01,a", "01,"), ignore="id", impute=True, drop_missing=True)
    assert (data.skipped_rows, data.X[2, 4]) == ((0,), 40)


def test_fold_is_encoded_from_its_training_rows_alone(read_text):
    data = read_text(MIXED_TABLE, ignore="id", impute=True)
    assert np.array_equal(data.encode_fold(np.ones(5)), data.X)
    X = data.encode_fold(np.array([1, 1, 2, 0, 0]))
    assert X[3:, :5].tolist() == [[0, 0, 1, 0, 20], [0, 0, 0, 0, 40]]


def test_split_column_keeps_the_encoding_consistent(read_text):
    data, prices = read_text(MIXED_TABLE, ignore="id", impute=True).split_column("price")
    np.testing.assert_array_equal(prices, [10.5, 20, 1030, np.nan, 40])
    assert data.layout.column_names == ("color", "member", "joined")
    assert np.array_equal(read_text(MIXED_TABLE, like=data.layout).X, data.X)
    data, weights = read_text("w,u,kind\n3,1.5,a\n4,2.5,b\n").split_column("w")
    assert (data.layout, weights.tolist()) == (Layout(1, ("u",), "kind", 2, text_labels=True), [3, 4])


def test_model_file_encodes_new_rows_as_in_training(read_text, tmp_path):
    train = read_text(MIXED_TABLE, ignore="id", impute=True)
    sa.save(sa.SVC().fit(train.X, train.y), tmp_path / "model", layout=train.layout)
    model = sa.load(tmp_path / "model")
    assert model.layout == train.layout == pickle.loads(pickle.dumps(train)).layout
    assert Layout.from_dict(json.loads(json.dumps(train.layout.to_dict()))) == train.layout
    assert model.layout.read_options == {"decimal": ".", "ignore": ("id",), "impute": True}

    new = read_text("joined,price,member,color\n1970-01-02,,1,pink\n1970-01-03,5,0,BLUE\n", like=model.layout)
    assert new.X.tolist() == [[0, 0, 0, 1, 30, 1], [1, 0, 0, 0, 5, 2]]
    assert "('pink')" in new.notes[0]
    frame = pd.read_csv(tmp_path / "data.csv", parse_dates=["joined"])
    assert np.array_equal(model.decision_function(frame), model.decision_function(new.X))


def test_prediction_reuses_only_the_options_that_the_file_needs(read_text):
    layout = read_text("by,me\nx!y\n1,5!a\n2!b\n", skip_rows=1, delimiter="!").layout
    assert read_text("x!y\n1,234!a\n", like=layout).X.tolist() == [[1.234]]
    assert read_text("y,x\na,0.5\nb,7\n", like=layout).X.tolist() == [[0.5], [7]]
    assert read_text("by,me\ny,x\na,3\n", like=layout).X.tolist() == [[3]]


def test_copied_columns_are_verbatim_and_aligned(read_text):
    content = MIXED_TABLE.replace("\n008", "\n,,,,,\n008")
    data = read_text(content, ignore="id", drop_missing=True, copy_columns=["id", "price"])
    assert data.copied_columns["id"] == ["007", None, "008", "010", "020", "021"]
    assert data.copied_columns["price"] == ["$10.50", None, "$20.00", "$1,030", None, "$40"]
    assert data.align_with_file(data.y.tolist()) == ["a", None, "b", None, None, "b"]


def test_numeric_target_accepts_number_formats_and_missing_values(read_text):
    content = 'u,price\n1,"$1,200"\n2,NA\n4,$07\n'
    with pytest.raises(sa.InvalidInput, match=r"Line 3.*missing"):
        read_text(content, numeric_target=True)
    data = read_text(content, numeric_target=True, drop_missing=True)
    assert (data.y.tolist(), data.y.dtype) == ([1200, 7], np.float64)
    assert read_text("u,price\n1,$5\n", like=data.layout).y.tolist() == [5]
    with pytest.raises(sa.InvalidInput, match=r"Line 3.*'x' is not a number"):
        read_text(content.replace("NA", "x"), numeric_target=True)
