"""The one module that the author of a formulation imports from. See docs/add-a-formulation.md."""

from .core.arrays import Variables, Vector
from .core.certification.arithmetic import Arithmetic
from .core.certification.certificate import Condition, ObjectiveBounds
from .core.certification.repair import compute_relative_change
from .core.errors import InvalidInput
from .core.model import Model
from .core.numerics.ball import Ball
from .core.reductions.box_lp import BoxLP
from .core.reductions.box_qp import BoxQP
from .core.solution import Witness
from .core.tasks import CLASSIFICATION, NOVELTY_DETECTION, REGRESSION, Task
from .core.validation import validate_number
from .formulations.base.binary import TwoClass
from .formulations.base.cvxpy_builders import create_scalar, restore_origin
from .formulations.base.formulation import Formulation, require_variable
from .formulations.base.labeled import Labeled
from .formulations.base.lazy_cvxpy import cp
from .formulations.base.margin import MarginMachine, Penalized
from .formulations.base.planting import PlantingSeed
from .formulations.base.properties import MarginLoss, ParameterRange
from .formulations.base.protocols import ReducesToBoxLP, ReducesToBoxQP, ReducesToLabelings
from .formulations.hard_margin import build_hard_dual, build_hard_primal, compute_hard_bounds

__all__ = [
    "CLASSIFICATION",
    "NOVELTY_DETECTION",
    "REGRESSION",
    "Arithmetic",
    "Ball",
    "BoxLP",
    "BoxQP",
    "Condition",
    "Formulation",
    "InvalidInput",
    "Labeled",
    "MarginLoss",
    "MarginMachine",
    "Model",
    "ObjectiveBounds",
    "ParameterRange",
    "Penalized",
    "PlantingSeed",
    "ReducesToBoxLP",
    "ReducesToBoxQP",
    "ReducesToLabelings",
    "Task",
    "TwoClass",
    "Variables",
    "Vector",
    "Witness",
    "build_hard_dual",
    "build_hard_primal",
    "compute_hard_bounds",
    "compute_relative_change",
    "cp",
    "create_scalar",
    "require_variable",
    "restore_origin",
    "validate_number",
]
