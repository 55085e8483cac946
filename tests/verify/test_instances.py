"""The test set: its coverage, its proved bounds, its checksums and its exports."""

import json

import highspy
import numpy as np
import pytest
import svmatlas as sa
from sklearn.datasets import load_svmlight_file
from svmatlas.instances import export_instance, list_instances, load_instance
from svmatlas.verify.instances import catalogue, data_sets
from svmatlas.verify.problem_file import decode_problem


def test_it_covers_the_catalogue_in_under_three_megabytes():
    assert len(list_instances()) >= 200
    assert all(list_instances(formulation=name) for name in sa.catalogue)
    assert list_instances(max_rows=2) and list_instances(min_rows=3000)
    assert catalogue.INDEX_PATH.stat().st_size + data_sets.GENERATED_DATA_PATH.stat().st_size < 3e6


@pytest.mark.parametrize("name", list_instances())
def test_the_default_solve_agrees_with_the_proved_bounds(name):
    instance = load_instance(name)
    solution = sa.solve(instance.problem)
    assert solution.status == instance.status
    assert solution.certificate.lower <= instance.upper and instance.lower <= solution.certificate.upper
    assert instance.upper == pytest.approx(instance.lower, rel=1e-7, abs=1e-27)


def test_filters_combine():
    names = list_instances(formulation=["soft_margin", "nu_svm"], kernel="linear", tags=["duplicates"], min_rows=100)
    instances = list(map(load_instance, names))
    assert {instance.problem.name for instance in instances} == {"soft_margin", "nu_svm"}
    assert all("duplicates" in instance.tags and instance.problem.X.shape[0] >= 100 for instance in instances)


def test_unknown_names_are_refused_with_the_known_ones():
    with pytest.raises(sa.InvalidInput, match=r"tags has 'big'.*large"):
        list_instances(tags="big")
    with pytest.raises(sa.InvalidInput, match="Did you mean 'hard_margin/xor/linear'"):
        load_instance("hard_margin/xor/liner")


def test_changed_data_are_detected(monkeypatch):
    original = data_sets.load_data_set("xor")
    changed = original._replace(X=np.nextafter(original.X, 2))
    monkeypatch.setattr(catalogue, "load_data_set", lambda name: changed)
    with pytest.raises(sa.SvmAtlasError, match="checksum"):
        load_instance("hard_margin/xor/linear")


def test_exports_hold_the_same_problem(tmp_path):
    name = "soft_margin/overlap/linear,C=1"
    instance = load_instance(name)
    for suffix in ("mps", "libsvm", "json"):
        export_instance(name, tmp_path / f"instance.{suffix}")

    highs = highspy.Highs()
    highs.silent()
    highs.readModel(str(tmp_path / "instance.mps"))
    highs.run()
    X, y = load_svmlight_file(tmp_path / "instance.libsvm", zero_based=False)
    decoded = decode_problem(json.loads((tmp_path / "instance.json").read_text()))
    objectives = [highs.getObjectiveValue(), sa.solve(sa.SoftMargin(X, y)).objective, sa.solve(decoded).objective]
    assert objectives == pytest.approx([instance.lower] * 3, rel=1e-5)


def test_weights_are_not_dropped_from_a_libsvm_file(tmp_path):
    with pytest.raises(sa.Unsupported, match="row weights"):
        export_instance("soft_margin/weighted/linear,C=1", tmp_path / "instance.libsvm")
