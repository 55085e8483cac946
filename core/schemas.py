"""The stored form of kernels, certificates, models and solutions."""

from typing import Any

from .certification.batch import CertificateBatch
from .certification.certificate import Certificate, Residual
from .constraints import DecisionConstraint, WeightConstraint
from .kernels import RBF, Linear, Logistic, Polynomial, Precomputed, Sigmoid
from .libsvm.model import LibsvmModel
from .model import Model
from .persistence.schema import Schema
from .solution import Solution, Witness

SCHEMAS: tuple[Schema[Any], ...] = (
    Schema("Linear", Linear),
    Schema("RBF", RBF, lambda kernel: {"gamma": kernel.gamma}),
    Schema(
        "Polynomial", Polynomial, lambda kernel: {"degree": kernel.degree, "gamma": kernel.gamma, "coef0": kernel.coef0}
    ),
    Schema("Sigmoid", Sigmoid, lambda kernel: {"gamma": kernel.gamma, "coef0": kernel.coef0}),
    Schema("Logistic", Logistic, lambda kernel: {"gamma": kernel.gamma}),
    Schema("Precomputed", Precomputed),
    Schema("WeightConstraint", WeightConstraint, lambda rows: {"A": rows.A, "lb": rows.lb, "ub": rows.ub}),
    Schema(
        "DecisionConstraint", DecisionConstraint, lambda rows: {"X": rows.X, "A": rows.A, "lb": rows.lb, "ub": rows.ub}
    ),
    Schema("Residual", Residual, lambda residual: {"value": residual.value, "row": residual.row}),
    Schema(
        "Certificate",
        Certificate,
        lambda certificate: {
            "lower": certificate.lower,
            "upper": certificate.upper,
            "gap": certificate.gap,
            "objective": certificate.objective,
            "allowance": certificate.allowance,
            "repair": certificate.repair,
            "tol": certificate.tol,
            "residuals": certificate.residuals,
            "residual_kinds": certificate.residual_kinds,
            "assumptions": certificate.assumptions,
        },
    ),
    Schema(
        "Certificates",
        CertificateBatch,
        lambda table: {
            "figures": table.field_values,
            "tol": table.tol,
            "names": table.names,
            "worst": table.worst_residuals,
            "rows": table.rows,
            "residual_kinds": table.residual_kinds,
            "assumptions": table.assumptions,
        },
    ),
    Schema(
        "Model",
        Model,
        lambda model: {
            "kernel": model.kernel,
            "width": model.feature_count,
            "classes": model.classes,
            "b": model.b,
            "w": model.w,
            "origin": model.origin,
            "support": model.support,
            "vectors": model.vectors,
            "coef": model.coef,
            "constant": model.kernel_offset,
            "radial": model.is_sphere,
            "self_similarity": model.self_similarity,
            "task": model.task_name,
        },
    ),
    Schema(
        "LibsvmModel",
        LibsvmModel,
        lambda model: {
            "svm_type": model.svm_type,
            "kernel": model.kernel,
            "labels": model.labels,
            "class_sizes": model.class_sizes,
            "coef": model.coef,
            "intercepts": model.intercepts,
            "vectors": model.vectors,
            "support": model.support,
            "index_base": model.index_base,
        },
    ),
    Schema(
        "Witness",
        Witness,
        lambda witness: {
            "status": witness.status,
            "reason": witness.reason,
            "variables": witness.variables,
            "kind": witness.kind,
            "rows": witness.rows,
            "parameter": witness.parameter,
        },
    ),
    Schema(
        "Solution",
        Solution,
        lambda solution: {
            "problem": solution.problem,
            "status": solution.status,
            "variables": solution.variables,
            "certificate": solution.certificate,
            "solver": solution.solver,
            "form": solution.form,
            "seconds": solution.seconds,
            "witness": solution.witness,
            "history": solution.history,
            "claim": solution.claim,
            "update_count": solution.update_count,
        },
    ),
)
