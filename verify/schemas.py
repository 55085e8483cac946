"""The stored form of the verifiers' results."""

from collections.abc import Mapping
from typing import Any

from ..core.persistence.schema import Schema
from .audit.verdict import Audit
from .benchmark.report import Benchmark
from .benchmark.verdict import BenchmarkRow
from .conformance.report import Conformance, Outcome
from .crosscheck.results import CrossCheck, CrossCheckRow
from .crosscheck.statements import Disagreement
from .diagnosis import Diagnosis
from .exact.prove import Proof
from .planting import Planted
from .programs.command import CommandSolver
from .programs.libsvm import LibsvmSolver
from .uniqueness.report import Uniqueness


def _rebuild_uniqueness(report: Uniqueness, described: Mapping[str, Any]) -> None:
    Uniqueness.__init__(report, report.problem, report._start, report._tol)


SCHEMAS: tuple[Schema[Any], ...] = (
    Schema(
        "Audit",
        Audit,
        lambda report: {
            "lower": report.lower,
            "upper": report.upper,
            "gap": report.gap,
            "objective": report.objective,
            "allowance": report.allowance,
            "repair": report.repair,
            "tol": report.tol,
            "residuals": report.residuals,
            "residual_kinds": report.residual_kinds,
            "assumptions": report.assumptions,
            "machines": report.machines,
            "faults": report.faults,
            "notes": report.notes,
            "problem": report.problem,
            "status": report.status,
        },
    ),
    Schema(
        "Outcome",
        Outcome,
        lambda outcome: {
            "kind": outcome.kind,
            "problem": outcome.problem,
            "reason": outcome.reason,
            "answer": outcome.answer,
            "diagnosis": outcome.diagnosis,
            "solver_name": outcome.solver_name,
        },
    ),
    Schema(
        "Conformance",
        Conformance,
        lambda report: {
            "solver_name": report.solver_name,
            "name": report.name,
            "tol": report.tol,
            "counts": report.counts,
            "failures": report.failures,
            "worst": report.worst,
            "refusal": report.refusal,
            "counts_by_kind": report.counts_by_kind,
            "patterns": report.patterns,
        },
    ),
    Schema(
        "Row",
        CrossCheckRow,
        lambda row: {
            "solver": row.solver,
            "form": row.form,
            "status": row.status,
            "objective": row.objective,
            "gap": row.gap,
            "seconds": row.seconds,
            "note": row.note,
            "solution": row.solution,
            "whole": row.is_global,
            "observation": row.observation,
            "scope": row.scope,
            "row_count": row.row_count,
        },
    ),
    Schema(
        "CrossCheck",
        CrossCheck,
        lambda report: {
            "rows": report.rows,
            "contradictions": report.contradictions,
            "disagreements": report.disagreements,
            "unconfirmed": report.unconfirmed,
        },
    ),
    Schema(
        "Disagreement",
        Disagreement,
        lambda disagreement: {"statement": disagreement.statement, "reason": disagreement.reason},
    ),
    Schema(
        "Diagnosis",
        Diagnosis,
        lambda diagnosis: {
            "problem": diagnosis.problem,
            "variables": diagnosis.variables,
            "tol": diagnosis.tol,
            "time_limit": diagnosis.time_limit,
            "certificate": diagnosis.certificate,
        },
    ),
    Schema(
        "Benchmark",
        Benchmark,
        lambda report: {
            "rows": report.rows,
            "settings": report.settings,
            "instance_count": report.instance_count,
            "time_limit": report.time_limit,
            "environment": report.environment,
        },
    ),
    Schema(
        "BenchmarkRow",
        BenchmarkRow,
        lambda row: {
            "solver": row.solver,
            "instance": row.instance,
            "formulation": row.formulation,
            "version": row.version,
            "outcome": row.outcome,
            "error": row.error,
            "seconds": row.seconds,
            "claim": row.claim,
            "message": row.message,
        },
    ),
    Schema("CommandSolver", CommandSolver, lambda solver: {"argv": solver.argv, "time_limit": solver.time_limit}),
    Schema(
        "LibsvmSolver",
        LibsvmSolver,
        lambda solver: {"argv": solver.argv, "time_limit": solver.time_limit, "tol": solver.tol},
    ),
    Schema("Planted", Planted, lambda planted: {"problem": planted.problem, "variables": planted.variables}),
    Schema(
        "Proof",
        Proof,
        lambda proof: {"lower": proof.lower, "upper": proof.upper, "method": proof.method, "vanishes": proof.vanishes},
    ),
    Schema(
        "Uniqueness",
        Uniqueness,
        lambda report: {"problem": report.problem, "start": report._start, "tol": report._tol},
        derived=lambda report: (report._optimum,),
        rebuild=_rebuild_uniqueness,
    ),
)
