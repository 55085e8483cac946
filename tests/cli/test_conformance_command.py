"""`svmatlas conformance` on a Python function, a program and LIBSVM."""

import json
import shlex
import sys

import pytest
from command_line import get_json, run_command

SOLVER_MODULE = """
import svmatlas as sa

def omit_intercept(problem):
    print("a log line")
    return {"alpha": sa.solve(problem).alpha, "b": 0.0}
"""


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


def format_program(code):
    return shlex.quote(shlex.join([sys.executable, "-I", "-c", code, "{problem}", "{solution}"]))


@pytest.mark.parametrize("solver", ["smo", "libsvm:svm-train"])
def test_correct_solver_exits_with_0(solver):
    record = get_json(f"conformance {solver} --max-examples 12 --unweighted")
    assert record["ok"] and record["failures"] == [] and record["counts_by_kind"]["many_rows"]["passed"] == 1


def test_saved_counterexample_fails_again(tmp_path, capfd):
    (tmp_path / "faulty_solver.py").write_text(SOLVER_MODULE)
    solver = "faulty_solver.py:omit_intercept"
    record = get_json(f"conformance {solver} -f hard_margin --linear --max-examples 9 --save failure.json", 1)
    problem = record["failures"][0]["problem"]
    assert len(problem["X"]) == 2 and json.loads((tmp_path / "failure.json").read_text()) == problem
    assert capfd.readouterr().out == ""
    assert run_command("conformance smo --problem failure.json --max-examples 0").stdout.endswith(": 1 passed\n")
    run_command(f"certify failure.json --solver {solver}", 1)


@pytest.mark.parametrize(
    ("code", "expected_kind"),
    [
        ("raise SystemExit(3)", "crashed"),
        ("open(sys.argv[2], 'w').write('{')", "crashed"),
        ("time.sleep(60)", "timeout"),
    ],
)
def test_program_failure_shows_stderr(code, expected_kind):
    program = format_program(f"import sys, time; print('cache', 'exhausted', file=sys.stderr, flush=True); {code}")
    output = run_command(f"conformance {program} --max-examples 1 --no-shrink --time-limit 2", 1).stdout
    assert f"\n{expected_kind}: " in output and "cache exhausted" in output and '"formulation": "soft_margin"' in output


@pytest.mark.parametrize("arguments", ["smo --kind odd", "smo -f odd", "smo --save absent/file.json", "absent:solve"])
def test_usage_error_exits_with_2(arguments):
    assert "error" in get_json(f"conformance {arguments}", 2)


def test_unsupported_formulation_exits_with_4():
    record = get_json("conformance libsvm:svm-train -f msvm --max-examples 3", 4)
    assert not record["ok"] and record["failures"] == []
