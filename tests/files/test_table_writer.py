"""A written table holds each value unchanged, and a spreadsheet evaluates none of its text."""

import csv
import datetime

import openpyxl
import pytest
from svmatlas.core.errors import InvalidInput, TooLarge
from svmatlas.files import read_data, write_table

TEXTS = ["007", "=1+1", "@SUM(A1)", "#N/A", "a;=b", "größe", "1-2"]


def test_workbook_keeps_text_as_text(tmp_path):
    write_table(tmp_path / "out.xlsx", {"=name": TEXTS})
    (cells,) = openpyxl.load_workbook(tmp_path / "out.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in ["=name", *TEXTS]]


def test_copied_cells_keep_their_types(tmp_path):
    identifiers = ["007", 7, 0.5, True, datetime.datetime(2024, 3, 5), None]
    write_table(tmp_path / "in.xlsx", {"id": identifiers, "u": [0.5] * 6, "kind": list("ababab")})
    data = read_data(tmp_path / "in.xlsx", ignore="id", copy_columns="id")
    assert repr(data.copied_columns) == repr({"id": identifiers})


@pytest.mark.parametrize(("name", "delimiter"), [("out.csv", ","), ("out.tsv", "\t")])
def test_delimited_text_escapes_formulas(tmp_path, name, delimiter):
    write_table(tmp_path / name, {"=name": TEXTS, "score": [-0.5, None, *range(5)]})
    rows = list(csv.reader((tmp_path / name).read_text("utf-8-sig").splitlines(), delimiter=delimiter))
    assert [text for text, _ in rows] == ["'=name", "007", "'=1+1", "'@SUM(A1)", *TEXTS[3:]]
    assert [score for _, score in rows[1:3]] == ["-0.5", ""]


def test_failed_write_leaves_the_file_unchanged(tmp_path):
    path = tmp_path / "out.xlsx"
    path.write_text("old")
    with pytest.raises(TooLarge, match="32,767 characters"):
        write_table(path, {"text": ["a" * 40_000]})
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
    with pytest.raises(InvalidInput, match="CSV, TSV or xlsx"):
        write_table(tmp_path / "out.xls", {"text": []})
