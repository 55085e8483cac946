"""`benchmark`: verdicts, statistics, the report, and isolation of faulty solvers."""

import json
import math
import os
import signal
import threading
import time
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path

import joblib
import numpy as np
import psutil
import pytest
import svmatlas as sa
from click.testing import CliRunner
from svmatlas.cli import main
from svmatlas.instances import list_instances, load_instance
from svmatlas.verify.benchmark import statistics
from svmatlas.verify.benchmark.timing import Measurement
from svmatlas.verify.benchmark.verdict import BenchmarkRow, judge_measurement

TWO_POINTS = "hard_margin/two_points/linear"
INFEASIBLE = "hard_margin/xor/linear"


def judge(instance, answer):
    instance = load_instance(instance) if isinstance(instance, str) else instance
    return judge_measurement("solver", instance, Measurement(answer, 1.0))


def create_scaled_answer(factor):
    """The optimum of TWO_POINTS, with α scaled by `factor`."""
    solution = sa.solve(load_instance(TWO_POINTS).problem)
    return {"alpha": factor * solution.alpha, "b": factor * solution.b}


def create_numbered_instances(count):
    """Copies of TWO_POINTS, which a solver tells apart by C. Any C ≥ 1 has the same optimum."""
    instance = load_instance(TWO_POINTS)
    return [
        replace(instance, name=f"C={C}", problem=sa.SoftMargin([[0], [2]], [-1, 1], C=C)) for C in range(1, count + 1)
    ]


def wait_until_ended(process_ids):
    def is_running(process_id):
        try:
            return psutil.Process(process_id).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 20
    while any(map(is_running, process_ids)):
        assert time.monotonic() < deadline, "a process is still running"
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("factor", "status", "outcome", "error_range"),
    [
        (1, None, "certified", (0, 1e-9)),
        (1.0001, None, "certified", (1e-6, 1e-3)),
        (1.002, None, "inaccurate", (1e-3, 1e-2)),
        (1.5, None, "wrong", (0.1, 1)),
        (1.5, "optimal", "wrong", (0.1, 1)),
        (1.5, "limit", "inaccurate", (0.1, 1)),
    ],
)
def test_an_answer_is_judged_by_its_certificate_and_its_claim(factor, status, outcome, error_range):
    row = judge(TWO_POINTS, create_scaled_answer(factor) | {"status": status})
    assert row.outcome == outcome
    assert error_range[0] <= row.error <= error_range[1]


@pytest.mark.parametrize("optimum", [0.4, 0.6])
def test_a_certificate_that_contradicts_the_proved_bounds_is_wrong(optimum):
    instance = replace(load_instance(TWO_POINTS), lower=optimum, upper=optimum)
    assert judge(instance, create_scaled_answer(1)).outcome == "wrong"


@pytest.mark.parametrize(
    ("instance", "answer", "outcome"),
    [
        (INFEASIBLE, {"status": "infeasible"}, "certified"),
        (INFEASIBLE, {"status": "unbounded"}, "wrong"),
        (INFEASIBLE, {"alpha": np.ones(4), "b": 0}, "wrong"),
        (INFEASIBLE, {"status": "limit"}, "inaccurate"),
        (TWO_POINTS, {"status": "infeasible"}, "wrong"),
        (TWO_POINTS, {"alpha": [math.nan, 1], "b": 0}, "wrong"),
        (TWO_POINTS, {"status": "solver_error"}, "inaccurate"),
    ],
)
def test_a_status_is_judged_against_the_proved_status(instance, answer, outcome):
    assert judge(instance, answer).outcome == outcome


def create_report(seconds_by_solver):
    """A report from each solver's seconds per instance: None is unsupported, and inf a timeout."""
    rows = []
    for solver, times in seconds_by_solver.items():
        for index, seconds in enumerate(times):
            outcome = {None: "unsupported", math.inf: "timeout"}.get(seconds, "certified")
            values = (0.0, seconds) if outcome == "certified" else (math.inf, math.nan)
            rows.append(BenchmarkRow(solver, str(index), solver, 1, outcome, *values, message=solver))
    return sa.Benchmark(tuple(rows), {name: name for name in seconds_by_solver}, len(times), 9.99, "")


def test_the_shifted_geometric_mean_and_the_profile_match_a_calculation_by_hand():
    report = create_report({"a": [0.09, math.inf, None], "b": [0.18, 1, 1]})
    groups = statistics.group_supported_rows(report.settings, report.rows)
    summary = statistics.summarize_rows(groups["a"].values(), report.time_limit)
    assert summary.mean_seconds == pytest.approx(0.99)  # √(0.1 · 10) − 0.01
    assert statistics.compute_performance_ratios(groups, 1e-6) == {"a": [1, math.inf], "b": [1, 1, 2]}


def test_declining_the_slow_instances_does_not_improve_a_rank():
    report = create_report(
        {
            "narrow": [0.02] * 5 + [None] * 5,
            "unreliable": [0.001] * 4 + [math.inf] * 6,
            "broad": [0.01] * 5 + [5] * 4 + [math.inf],
            "single": [0.001] + [None] * 9,
            "absent": [None] * 10,
        }
    )
    assert report.ranks == {"broad": 1, "narrow": 2, "unreliable": 3, "single": None, "absent": None}


def test_names_and_messages_stay_text_in_the_html(tmp_path):
    markup = '"></title><script>alert(1)</script><img src=x onerror=alert(1)>&amp;\udc80'
    create_report({markup: [1, math.inf, None], "b": [2, 2, 2]}).save_html(tmp_path / "report.html")
    tags = []
    texts = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "svg" in tags
    assert not {"script", "img", "onerror", "src", "href"} & set(tags)
    assert markup.replace("\udc80", "\\udc80") in texts


def test_faults_are_outcomes_and_leave_no_process(tmp_path):
    def solve_with_faults(problem):
        print("output on the protocol's descriptor")
        if problem.C == 2:
            if (child_id := os.fork()) == 0:  # it inherits the pipe to the caller
                time.sleep(300)
                os._exit(0)
            (tmp_path / str(child_id)).touch()
            os.kill(os.getpid(), signal.SIGSEGV)
        (tmp_path / str(os.getpid())).touch()
        if problem.C == 3:
            sum(range(10**15))  # holds the GIL
        if problem.C == 4:
            raise sa.Unsupported("C is 4")
        if problem.C == 5:
            raise ValueError("C is 5")
        return {"alpha": [0.5, 0.5], "b": -1}

    report = sa.benchmark({"faulty": solve_with_faults}, create_numbered_instances(6), time_limit=0.5)
    expected = ["certified", "crashed", "timeout", "unsupported", "crashed", "certified"]
    assert [row.outcome for row in report.rows] == expected
    assert "Segmentation fault" in report.rows[1].message
    assert "ValueError: C is 5" in report.rows[4].message
    wait_until_ended([int(path.name) for path in tmp_path.iterdir()])


def test_imports_and_compilation_do_not_count_towards_the_time_limit(tmp_path, monkeypatch):
    (tmp_path / "slow_module.py").write_text("import time; time.sleep(1.5)")
    monkeypatch.syspath_prepend(tmp_path)

    def solve_after_setup(problem):
        from numba.core.compiler_lock import global_compiler_lock

        if problem.C == 2:
            __import__("slow_module")
        if problem.C == 3 and not (tmp_path / "compiled").exists():
            (tmp_path / "compiled").touch()
            with global_compiler_lock:
                time.sleep(1.5)
        return {"alpha": [0.5, 0.5], "b": -1}

    report = sa.benchmark([solve_after_setup], create_numbered_instances(3), time_limit=1)
    assert [row.outcome for row in report.rows] == ["certified"] * 3


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_keeps_the_finished_rows_and_ends_the_processes(tmp_path, n_jobs):
    caller_id = os.getpid()

    def interrupt_caller(problem):
        (tmp_path / str(os.getpid())).touch()
        if 2 + n_jobs == problem.C:  # every other job is busy, so the first two rows are finished
            time.sleep(0.5)
            os.kill(caller_id, signal.SIGINT)
        if problem.C > 2:
            sum(range(10**15))
        return {"alpha": [0.5, 0.5], "b": -1}

    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.warns(UserWarning, match="interrupted after 2 of 6"):
            report = sa.benchmark([interrupt_caller], create_numbered_instances(6), time_limit=60, n_jobs=n_jobs)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert [row.instance for row in report.rows] == ["C=1", "C=2"]
    assert "INTERRUPTED" in str(report)
    assert not any(psutil.pid_exists(int(path.name)) for path in tmp_path.iterdir())


def test_a_dask_cluster_runs_the_solves(tmp_path):
    distributed = pytest.importorskip("distributed")

    def record_process(problem):
        (tmp_path / "ids").write_text(f"{os.getpid()} {os.getppid()}")
        return {"alpha": [0.5, 0.5], "b": -1}

    cluster = distributed.LocalCluster(
        n_workers=1,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path,
    )
    with cluster, distributed.Client(cluster) as client, joblib.parallel_config("dask"):
        report = sa.benchmark([record_process], create_numbered_instances(2))
        process_id, parent_id = map(int, (tmp_path / "ids").read_text().split())
        assert parent_id in client.run(os.getpid).values()
        wait_until_ended([process_id])
    assert [row.outcome for row in report.rows] == ["certified"] * 2


@pytest.mark.parametrize(
    ("solvers", "keywords", "message"),
    [
        ("smo", {}, "must be a list"),
        ([], {}, "solvers is empty"),
        (["smo", "smo"], {}, "distinct"),
        (["smoo"], {}, "Unknown solver"),
        ({"a": 1}, {}, "a name or a function"),
        ({"a": threading.Event().wait}, {}, "cannot be sent"),
        (["smo"], {"instances": TWO_POINTS}, "must be a list"),
        (["smo"], {"instances": ["missing"]}, "No instance"),
        (["smo"], {"time_limit": 0}, "time_limit"),
    ],
)
def test_invalid_arguments_are_rejected(solvers, keywords, message):
    with pytest.raises(sa.InvalidInput, match=message):
        sa.benchmark(solvers, **keywords)


def test_the_command_ranks_a_program_among_the_reference_solvers(tmp_path):
    output_path = Path(tmp_path, "report.html")
    filters = ["-f", "soft_margin", "-f", "hard_margin", "--max-rows", "4"]
    result = CliRunner().invoke(main, ["benchmark", "libsvm:svm-train", "-o", str(output_path), "--json", *filters])
    assert result.exit_code == 0, result.output
    record = json.loads(result.stdout)
    assert record["ranks"].keys() == {"libsvm:svm-train", "svmatlas", "clarabel", "osqp", "highs"}
    assert all(record["ranks"].values())
    assert len(record["rows"]) == 5 * len(list_instances(formulation=["soft_margin", "hard_margin"], max_rows=4))
    outcomes = {(row["formulation"], row["outcome"]) for row in record["rows"] if row["solver"] == "libsvm:svm-train"}
    assert outcomes == {("soft_margin", "certified"), ("hard_margin", "unsupported")}
    assert {row["outcome"] for row in record["rows"] if row["solver"] == "svmatlas"} == {"certified"}
    assert "Performance profiles" in output_path.read_text(encoding="utf-8")
