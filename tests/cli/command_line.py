"""Running the command line in tests."""

import csv
import json
import shlex

import pytest
from click.testing import CliRunner
from svmatlas.cli import main


def run_command(arguments, exit_code=0):
    result = CliRunner().invoke(main, shlex.split(arguments), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def get_json(arguments, exit_code=0):
    return json.loads(run_command(f"{arguments} --json", exit_code).stdout, parse_constant=pytest.fail)


def write_csv(path, rows, header=("u", "v", "kind")):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def write_columns(path, **columns):
    write_csv(path, zip(*columns.values(), strict=True), columns)


def append_labels(points, labels):
    return [[*point, label] for point, label in zip(points.tolist(), labels, strict=True)]
