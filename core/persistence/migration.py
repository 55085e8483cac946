"""The migration table for the pickles of 0.1.0 and 0.2.0, which hold Python's class paths and attribute names.

Every string here describes those releases or is a stored key. None follows a move or a rename in the source.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

FLOAT32_ROUNDING_THRESHOLD = 1e-10  # between the unit roundoffs of float64 and float32
INACCURATE_AUDIT_GAP = 0.01

# The `note` of a Bound -> its stored assumption.
LEGACY_BOUND_NOTES = {
    "constants as printed, unverified": "unverified_constants",
    "radius from the sample": "sample_radius",
    "margin from the sample": "sample_margin",
    "radius and margin from the sample": "sample_radius_and_margin",
    "|b| exceeds the radius": "large_bias",
    "the class depends on the sample": "sample_class",
}

# Module -> class name -> schema tag. None marks a cache or a feature space, which is discarded.
LEGACY_CLASSES: dict[str, dict[str, str | None]] = {
    "svmatlas.core.certificate": {"Certificate": "Certificate", "Residual": "Residual"},
    "svmatlas.core.certificates": {"Certificates": "Certificates"},
    "svmatlas.core.kernels": {
        "Linear": "Linear",
        "Logistic": "Logistic",
        "Polynomial": "Polynomial",
        "Precomputed": "Precomputed",
        "RBF": "RBF",
        "Sigmoid": "Sigmoid",
    },
    "svmatlas.core.model": {"Model": "Model"},
    "svmatlas.core.solution": {"Solution": "Solution", "Witness": "Witness"},
    "svmatlas.core.spaces.columns": {"Columns": None},
    "svmatlas.core.spaces.dots": {"Rows": None},
    "svmatlas.core.spaces.gaussian": {"GaussianSpace": None},
    "svmatlas.core.spaces.linear": {"LinearSpace": None},
    "svmatlas.core.spaces.polynomial": {"PolynomialSpace": None},
    "svmatlas.core.spaces.stored": {"StoredSpace": None},
    "svmatlas.files.dataset": {"Dataset": "Dataset", "Layout": "Layout"},
    "svmatlas.files.scaling": {"Scaling": "Scaling"},
    "svmatlas.formulations.enclosing_sphere": {"EnclosingSphere": "EnclosingSphere"},
    "svmatlas.formulations.hard_margin": {"HardMargin": "HardMargin"},
    "svmatlas.formulations.l1_svm": {"L1SVM": "L1SVM"},
    "svmatlas.formulations.msvm": {"MSVM": "MSVM"},
    "svmatlas.formulations.nu_svm": {"NuSVM": "NuSVM"},
    "svmatlas.formulations.power_hinge": {"PowerHinge": "PowerHinge"},
    "svmatlas.formulations.rlp": {"RLP": "RLP"},
    "svmatlas.formulations.s3vm": {"S3VM": "S3VM"},
    "svmatlas.formulations.soft_margin": {"SoftMargin": "SoftMargin"},
    "svmatlas.formulations.squared_hinge": {"SquaredHinge": "SquaredHinge"},
    "svmatlas.formulations.sv_minimizing_lp": {"SVMinimizingLP": "SVMinimizingLP"},
    "svmatlas.learn.bounds": {"Bound": "Bound"},
    "svmatlas.learn.estimators.joint": {"MSVC": "MSVC", "S3VC": "S3VC"},
    "svmatlas.learn.estimators.outliers": {"SVDD": "SVDD"},
    "svmatlas.learn.estimators.two_class": {
        "L1SVC": "L1SVC",
        "LPSVC": "LPSVC",
        "NuSVC": "NuSVC",
        "RLPClassifier": "RLPClassifier",
        "SVC": "SVC",
    },
    "svmatlas.learn.kernel_selection": {"RadiusMargin": "RadiusMargin", "Selection": "Selection"},
    "svmatlas.learn.leave_one_out": {"LeaveOneOut": "LeaveOneOut", "Refit": "Refit"},
    "svmatlas.learn.loo_bounds": {"ErrorBound": "ErrorBound", "ErrorBounds": "ErrorBounds"},
    "svmatlas.learn.machines": {"Machine": "Stacked", "Machines": "Machines", "Stacked": "Stacked"},
    "svmatlas.learn.multiclass": {"MulticlassFit": "MulticlassFit"},
    "svmatlas.learn.pairwise": {"Pairs": None},
    "svmatlas.learn.paths": {"Grid": "Grid", "Path": "Path"},
    "svmatlas.learn.risk": {"RiskBounds": "RiskBounds", "Structure": "Structure"},
    "svmatlas.learn.saving": {"SavedModel": "SavedModel"},
    "svmatlas.learn.tabulated": {"Table": None, "_Part": None},
    "svmatlas.learn.voting": {"Classifier": "Classifier"},
    "svmatlas.verify.audit": {"Audit": "Audit"},
    "svmatlas.verify.conformance": {"Conformance": "Conformance", "Outcome": "Outcome"},
    "svmatlas.verify.crosscheck": {"CrossCheck": "CrossCheck", "Row": "Row"},
    "svmatlas.verify.diagnosis": {"Diagnosis": "Diagnosis"},
    "svmatlas.verify.planting": {"Planted": "Planted"},
    "svmatlas.verify.prove": {"Proof": "Proof"},
}


class DiscardedObject:
    """Takes the arguments and the attributes of a pickled object that is recomputed and not restored."""

    def __new__(cls, *arguments: object) -> DiscardedObject:
        return super().__new__(cls)


class Migration:
    """How one class's pickled attributes become stored values. By default an attribute's name is its stored key.

    `renamed` maps attributes to stored keys, and `convert` maps all the attributes to further stored values.
    """

    # A dataclass or a named tuple would add its own imports to the time of `import svmatlas`.
    def __init__(
        self,
        renamed: Mapping[str, str] | None = None,
        discarded: Collection[str] = (),
        convert: Callable[[Mapping[str, Any]], dict[str, Any]] = lambda _: {},
    ) -> None:
        self.renamed = renamed or {}
        self.discarded = discarded
        self.convert = convert


def _build_instance(tag: str, state: Mapping[str, Any]) -> object:
    from .pickling import create_instance

    instance: Any = create_instance(tag, None)
    instance.__setstate__(state)
    return instance


def _convert_space(state: Mapping[str, Any]) -> dict[str, Any]:
    space = vars(state["space"]) if "space" in state else {}
    return {
        "float32_gram": space.get("_unit", 0.0) > FLOAT32_ROUNDING_THRESHOLD,
        "slot": space.setdefault("migrated_slot", _build_instance("SpaceSlot", {})),
    }


def _convert_machines(machines: Any) -> dict[str, Any]:
    """0.1.0 held a tuple of machines, and 0.2.0 a list of (machine indices, machine or batch)."""
    import numpy as np

    if not isinstance(machines, tuple):
        return {}
    parts = [(np.array([index]), machine) for index, machine in enumerate(machines)]
    return {"machines": _build_instance("Machines", {"parts": parts, "_count": len(parts)})}


def _convert_batch(state: Mapping[str, Any]) -> dict[str, Any]:
    """A `Machine` becomes a batch of one. Every problem of a `Stacked` was certified."""
    import numpy as np

    if "certificates" in state:
        return {"statuses": ("optimal",) * np.size(state["model"].b)}
    problem_index = np.zeros(len(state["support"]), np.intp)
    return {"owner": problem_index, "certificates": (state["certificate"],), "statuses": (state["status"],)}


def _convert_audit(state: Mapping[str, Any]) -> dict[str, Any]:
    """These releases recorded no `status`, so it is derived from the gap, the repair and the faults."""
    shortfall = max(state["gap"], state["repair"])
    if shortfall <= state["tol"]:
        return {"status": "wrong" if state["faults"] else "certified"}
    return {"status": "inaccurate" if shortfall <= INACCURATE_AUDIT_GAP else "wrong"}


def _define_formulation_migration(*caches: str) -> Migration:
    return Migration(
        discarded={"rows", "weights", "space", "classes", "codes", "signs", *caches}, convert=_convert_space
    )


_ESTIMATOR_MIGRATION = Migration(
    renamed={"_alpha": "warm_start_alpha", "_machines": "machines"},
    convert=lambda state: _convert_machines(state.get("_machines")),
)

# By schema tag. A class that is absent kept exactly its stored keys as attributes.
MIGRATIONS: dict[str, Migration] = {
    "Bound": Migration(
        discarded={"note"},
        convert=lambda state: {"assumption": LEGACY_BOUND_NOTES[state["note"]] if state["note"] else None},
    ),
    **dict.fromkeys(("SVC", "NuSVC", "L1SVC", "RLPClassifier", "LPSVC", "MSVC", "S3VC", "SVDD"), _ESTIMATOR_MIGRATION),
    **dict.fromkeys(("HardMargin", "SoftMargin", "SquaredHinge", "PowerHinge"), _define_formulation_migration()),
    **dict.fromkeys(("L1SVM", "RLP", "SVMinimizingLP"), _define_formulation_migration()),
    **dict.fromkeys(
        ("Formulation", "Labeled", "Penalized", "LinearProgram", "PricedProgram"), _define_formulation_migration()
    ),
    "EnclosingSphere": _define_formulation_migration("sigma"),
    "MSVM": _define_formulation_migration("others", "pairs"),
    "NuSVM": _define_formulation_migration("shares", "nu_max", "nu_min", "_contested", "_is_bounded"),
    "S3VM": _define_formulation_migration("_joint"),
    "Audit": Migration(convert=_convert_audit),
    "Classifier": Migration(discarded={"_gain", "_pairs"}),
    "CrossCheck": Migration(discarded={"agreement"}),
    "Diagnosis": Migration(discarded={"optimum"}),
    "LeaveOneOut": Migration(
        renamed={
            "_tol": "tol",
            "_n_jobs": "n_jobs",
            "_refits": "refits",
            "_outputs": "outputs",
            "_spread": "bias_half_width",
            "_inert": "inactive",
        },
        discarded={"decision_values", "stable"},
    ),
    "Machines": Migration(renamed={"_count": "count"}, discarded={"_each"}),
    "Model": Migration(discarded={"_space"}),
    "MulticlassFit": Migration(convert=lambda state: _convert_machines(state["machines"])),
    "Solution": Migration(discarded={"model", "support"}),
    "Stacked": Migration(discarded={"certificate", "status"}, convert=_convert_batch),
}


def migrate_state(tag: str, keys: Collection[str], state: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split the pickled attributes `state` into the values for the stored `keys`, and those that a user added."""
    migration = MIGRATIONS.get(tag, Migration())
    values: dict[str, Any] = {}
    added: dict[str, Any] = {}
    for name, value in state.items():
        key = migration.renamed.get(name, name)
        if key in keys:
            values[key] = value
        elif name not in migration.discarded:
            added[name] = value
    return values | migration.convert(state), added
