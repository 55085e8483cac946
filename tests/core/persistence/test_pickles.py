"""Pickles: those of released versions open whole, and new ones name no internals."""

import annotationlib
import copy
import dataclasses
import importlib
import io
import json
import lzma
import os
import pickle
import pickletools
import pkgutil
import re
import shutil
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import cloudpickle
import joblib
import numpy as np
import pytest
import svmatlas as sa
from sklearn.base import clone
from stored_objects import (
    FIXTURE_DIRECTORY,
    X_MULTICLASS,
    Y_MULTICLASS,
    AnnotatedSVC,
    X,
    assert_summary_matches,
    build_objects,
    compute_laplacian_kernel,
    summarize_object,
    y,
)
from svmatlas import learn
from svmatlas.core.persistence.migration import LEGACY_CLASSES, MIGRATIONS
from svmatlas.core.persistence.pickling import RECORD_KEY
from svmatlas.core.persistence.schema import find_schema, get_schema, is_library_class, iterate_schemas
from svmatlas.formulations.s3vm import RelativeCost

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
RELEASES = ("0.1.0", "0.2.0")
PACKAGE_DIRECTORY = Path(sa.__file__).parent


def read_fixture(name):
    return lzma.decompress((FIXTURE_DIRECTORY / name).read_bytes())


def assert_release_loads(release):
    objects = pickle.loads(read_fixture(f"objects-{release}.pickle.xz"))
    expected = json.loads(read_fixture(f"objects-{release}.json.xz"))
    assert objects.keys() == expected.keys()
    for name, value in objects.items():
        assert_summary_matches(value, expected[name], name)
    assert_summary_matches(joblib.load(FIXTURE_DIRECTORY / f"search-{release}.joblib"), expected["search"], "joblib")
    assert not find_unlisted_attributes(objects)
    return objects


def list_strings(stream):
    """Every text in the opcodes, which includes each module, class and attribute name."""
    return {argument for _, argument, _ in pickletools.genops(stream) if isinstance(argument, str)}


def list_library_objects(value):
    """The instances of svmatlas's own classes that pickling `value` visits."""
    visited = []

    class RecordingPickler(pickle.Pickler):
        def reducer_override(self, item):
            if is_library_class(type(item)):
                visited.append(item)
            return NotImplemented

    RecordingPickler(io.BytesIO()).dump(value)
    return visited


def find_unlisted_attributes(value):
    """The (class, attribute) pairs that would be pickled under their Python names, for lack of a schema entry."""
    instances = [item for item in list_library_objects(value) if not isinstance(item, tuple)]
    return {(type(item).__name__, name) for item in instances for name in item.__getstate__() if name != RECORD_KEY}


@pytest.fixture(scope="module")
def current_objects(tmp_path_factory):
    objects = build_objects(tmp_path_factory.mktemp("objects"))
    return objects, {name: summarize_object(value) for name, value in objects.items()}


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.filterwarnings("ignore:warm_start is ignored")  # the linear programs take no starting point
def test_released_pickles_load_certify_and_refit(release):
    objects = assert_release_loads(release)
    for name, solution in objects.items():
        if isinstance(solution, sa.Solution) and solution.status == "optimal":
            resolved = sa.solve(solution.problem, warm_start=solution)
            assert resolved.objective == pytest.approx(solution.objective, rel=1e-5), name
    for name in ("batched", "unbatched", "joint"):
        assert objects[name].set_params(warm_start=True).fit(X_MULTICLASS, Y_MULTICLASS).status_ == "optimal"
    assert objects["estimator_subclass"]._annotation == "fitted"
    assert objects["audit"].status == ("certified" if objects["audit"].ok else "inaccurate")


def test_pickled_fits_predict_certify_and_refit():
    X, y, fits = pickle.loads((FIXTURE_DIRECTORY / "fits-0.1.0.pickle").read_bytes())
    assert len(fits) == 11
    for fit, outputs, labels in fits:
        np.testing.assert_allclose(fit.decision_function(X), outputs, atol=1e-10)
        np.testing.assert_array_equal(fit.predict(X), labels)
        if hasattr(fit, "fit"):
            assert fit.certificate_.ok and fit.fit(X, y).status_ == "optimal"
        else:
            assert fit.certificate.ok and fit.status == "optimal"
        if isinstance(fit, sa.Solution):
            assert sa.solve(fit.problem, warm_start=fit).objective == pytest.approx(fit.objective, rel=1e-6)


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(value, 0))))],
    ids=["copy", "deepcopy", "pickle"],
)
def test_duplicates_hold_the_same_values(current_objects, duplicate):
    objects, expected = current_objects
    for name, value in objects.items():
        duplicated = duplicate(value)
        assert type(duplicated) is type(value)
        assert_summary_matches(duplicated, expected[name], name)


def test_new_pickles_name_no_internals(current_objects):
    objects = {name: value for name, value in current_objects[0].items() if name not in ("search", "pipeline")}
    strings = list_strings(pickle.dumps(objects))
    assert {"svmatlas", "restore_object"} <= strings
    assert not {text for text in strings if text.startswith("svmatlas.")}
    foreign = list_strings(pickle.dumps([X[:, 0], X[0, 0], objects["sparse"].support_vectors_]))
    private = {text for text in strings - foreign if re.fullmatch(r"_\w+", text)}
    assert private <= {"_annotation", "_has_canonical_format", "_has_sorted_indices"}  # the subclass's and SciPy's
    assert not find_unlisted_attributes(current_objects[0])


def test_the_checks_detect_internals():
    assert "svmatlas.core.spaces.linear" in list_strings(read_fixture("objects-0.2.0.pickle.xz"))
    estimator = sa.SVC()
    estimator._cache = 1
    assert find_unlisted_attributes([estimator]) == {("SVC", "_cache")}


def test_a_pickle_holds_no_gram_matrix_or_cache():
    rows = np.random.default_rng(0).normal(size=(200, 2))
    solution = sa.solve(sa.SoftMargin(rows, rows[:, 0] > 0, kernel=compute_laplacian_kernel))
    size = len(pickle.dumps(solution))
    solution.predict(rows)
    assert len(pickle.dumps(solution)) == size < 8 * 200**2 / 10


def test_schemas_match_their_classes(current_objects):
    schemas = list(iterate_schemas())
    assert len({schema.tag for schema in schemas}) == len({schema.cls for schema in schemas}) == len(schemas)
    program_solvers = [sa.CommandSolver([sys.executable, "{problem}", "{solution}"]), sa.LibsvmSolver(sys.executable)]
    instances = [*list_library_objects(current_objects[0]), *program_solvers]
    for schema in schemas:
        assert find_schema(schema.cls) is schema
        assert schema.cls.__reduce_ex__ is not object.__reduce_ex__, f"{schema.tag} lacks @persistent"
        declared = set(getattr(schema.cls, "_fields", ()))
        if dataclasses.is_dataclass(schema.cls):
            declared = {field.name for field in dataclasses.fields(schema.cls) if field.init}
        assert declared <= set(schema.attributes.values()), schema.tag
        root = next(base for base in schema.cls.__mro__ if "__reduce_ex__" in vars(base))
        related = [item for item in instances if isinstance(item, root)]
        for name in set(schema.attributes.values()) - declared - {"feature_names_in_", "X_fit_"}:
            assert any(name in vars(item) for item in related), f"{schema.tag}.{name} is stale"


def test_every_public_class_has_a_schema():
    exported = [getattr(module, name) for module in (sa, learn, sa.files) for name in module.__all__]
    classes = {item for item in exported if isinstance(item, type)}
    for function in (item for item in exported if callable(item) and not isinstance(item, type)):
        returned = getattr(function, "__annotate__", None) and find_return_class(function)
        classes |= {returned} if returned else set()
    stored = {cls for cls in classes if is_library_class(cls) and not issubclass(cls, BaseException)}
    assert len(stored) > 40
    assert {cls for cls in stored if getattr(find_schema(cls), "cls", None) is not cls} == set()


def find_return_class(function):
    name = annotationlib.get_annotations(function, format=annotationlib.Format.STRING).get("return")
    returned = function.__globals__.get(name)
    return returned if isinstance(returned, type) else None


def test_the_migration_table_names_current_schemas():
    for module_name, classes in LEGACY_CLASSES.items():
        for class_name, tag in classes.items():
            resolved = getattr(importlib.import_module(module_name), class_name)
            assert tag is None or resolved is get_schema(tag).cls
    for tag, migration in MIGRATIONS.items():
        assert not set(migration.discarded) & get_schema(tag).attributes.keys()


def test_a_newer_pickle_is_rejected():
    with pytest.raises(sa.InvalidInput, match=r"version 2.*Upgrade"):
        sa.restore_object("RBF").__setstate__({RECORD_KEY: (2, {"gamma": 1.0})})
    with pytest.raises(sa.InvalidInput, match=r"'Unreleased'.*Upgrade"):
        sa.restore_object("Unreleased")


def test_problems_that_shared_a_space_rebuild_it_once():
    problem = sa.SoftMargin(X, y, kernel=compute_laplacian_kernel)
    assert copy.copy(problem).space is problem.space
    first, second = pickle.loads(pickle.dumps([problem, problem.replace(C=5.0)]))
    assert first.space is second.space and first.X is second.X
    assert sa.solve(second).objective == pytest.approx(sa.solve(problem.replace(C=5.0)).objective)


@pytest.mark.parametrize(("cost", "expected"), [(None, 10), (RelativeCost(0.5), 5), (2, 2)])
def test_the_unlabeled_cost_stays_tied_to_C(cost, expected):
    stream = pickle.dumps(sa.S3VM(X[4:], y[4:], X_unlabeled=X[:4], C=2, C_unlabeled=cost))
    assert not {text for text in list_strings(stream) if text.startswith("svmatlas.")}
    assert pickle.loads(stream).replace(C=10).C_unlabeled == expected


def test_every_marked_class_has_a_schema():
    modules = [
        importlib.import_module(module.name)
        for layer in ("core", "formulations", "solvers", "verify", "files", "learn")
        for module in pkgutil.walk_packages([str(PACKAGE_DIRECTORY / layer)], f"svmatlas.{layer}.")
    ]
    classes = {item for module in modules for item in vars(module).values() if isinstance(item, type)}
    marked = {cls for cls in classes if is_library_class(cls) and "__reduce_ex__" in vars(cls)}
    assert len(marked) > 40
    assert marked <= {schema.cls for schema in iterate_schemas()}


def test_a_local_subclass_and_kernel_are_pickled_by_value():
    @dataclasses.dataclass(frozen=True, eq=False, repr=False)
    class ScaledSoftMargin(sa.SoftMargin):
        factor: float = dataclasses.field(default=1.0, kw_only=True)

    problem = ScaledSoftMargin(X, y, factor=3.0, kernel=lambda A, B: A @ B.T)
    loaded = pickle.loads(cloudpickle.dumps(problem))
    assert loaded.factor == 3.0
    assert sa.solve(loaded).objective == pytest.approx(sa.solve(problem).objective)


class LockedSVC(sa.SVC):
    def __getstate__(self):
        return {name: value for name, value in super().__getstate__().items() if name != "lock"}

    def __setstate__(self, state):
        vars(self).update(state, lock=threading.Lock())


def test_subclasses_keep_their_own_state():
    locked = LockedSVC().fit(X, y)
    locked.lock = threading.Lock()
    assert np.array_equal(pickle.loads(pickle.dumps(locked)).predict(X), locked.predict(X))
    cyclic = AnnotatedSVC(kernel=sa.RBF(0.5)).fit(X, y)
    cyclic.parent = cyclic
    loaded = pickle.loads(pickle.dumps(cyclic))
    assert loaded.parent is loaded and clone(loaded).kernel == sa.RBF(0.5)


def test_unpickling_a_solution_imports_no_heavy_library():
    program = """
import pickle, sys
assert pickle.load(sys.stdin.buffer).errors >= 0
assert not {"cvxpy", "sklearn", "hypothesis", "matplotlib"} & set(sys.modules)
"""
    stream = pickle.dumps(sa.leave_one_out(sa.SoftMargin(X, y)))
    subprocess.run([sys.executable, "-c", program], input=stream, check=True, cwd=FIXTURE_DIRECTORY)


def test_legacy_paths_resolve_after_moves_and_renames(tmp_path):
    """A copy of the package in which one module has moved, and one has become a package with a renamed class."""
    package = tmp_path / "svmatlas"
    shutil.copytree(PACKAGE_DIRECTORY / "core" / "persistence", package / "core" / "persistence")
    for name in ("__init__.py", "__init__.pyi", "core/__init__.py", "core/errors.py", "core/messages.py"):
        shutil.copy(PACKAGE_DIRECTORY / name, package / name)
    (package / "core" / "certificate").mkdir()
    (package / "core" / "certificate" / "__init__.py").write_text("def __getattr__(name): raise AttributeError(name)")
    header = "from svmatlas.core.persistence.pickling import persistent\n"
    (package / "core" / "model.py").write_text(header + "@persistent\nclass Model: pass")
    (package / "core" / "schemas.py").write_text(header + MOVED_SCHEMAS)
    environment = os.environ | {"PYTHONPATH": sysconfig.get_path("purelib")}  # -S skips the editable install's hook
    subprocess.run([sys.executable, "-S", "-c", MOVED_PROGRAM], check=True, cwd=tmp_path, env=environment)


MOVED_SCHEMAS = """
from .model import Model
from .persistence.schema import Schema
@persistent
class Verdict: pass
@persistent
class RiskBound: pass
SCHEMAS = (
    Schema("Certificate", Verdict, lambda verdict: {"gap": verdict.relative_gap}),
    Schema("Bound", RiskBound, lambda bound: {"value": bound.limit, "assumption": bound.assumption}),
    Schema("Model", Model, lambda model: {"width": model.feature_count}),
)
"""
MOVED_PROGRAM = r"""
import pickle
def load_legacy(module, name, state):
    return pickle.loads(f"csvmatlas.{module}\n{name}\n)".encode() + b"\x81" + pickle.dumps(state, 0)[:-1] + b"b.")
bound = load_legacy("learn.bounds", "Bound", {"value": 1, "note": "radius from the sample"})
assert vars(bound) == {"limit": 1, "assumption": "sample_radius"}
assert vars(load_legacy("core.certificate", "Certificate", {"gap": 2})) == {"relative_gap": 2}
space = load_legacy("core.spaces.linear", "LinearSpace", {"size": 3})
assert vars(load_legacy("core.model", "Model", {"width": 4, "_space": space})) == {"feature_count": 4}
"""
