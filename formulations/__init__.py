"""One file per formulation, and the catalogue that lists them by name."""

from collections.abc import Mapping
from types import MappingProxyType

from ..core.constraints import DecisionConstraint as DecisionConstraint
from ..core.constraints import WeightConstraint as WeightConstraint
from .base import Formulation as Formulation
from .base.terms.loss import LossTerm as LossTerm
from .enclosing_sphere import EnclosingSphere as EnclosingSphere
from .epsilon_svr import EpsilonRegression as EpsilonRegression
from .hard_margin import HardMargin as HardMargin
from .l1_svm import L1SVM as L1SVM
from .ls_svm import LeastSquaresSVM as LeastSquaresSVM
from .msvm import MSVM as MSVM
from .nu_svm import NuSVM as NuSVM
from .nu_svr import NuRegression as NuRegression
from .one_class import OneClass as OneClass
from .piecewise_margin import PiecewiseMargin as PiecewiseMargin
from .piecewise_regression import PiecewiseRegression as PiecewiseRegression
from .power_hinge import PowerHinge as PowerHinge
from .quantile_svr import QuantileRegression as QuantileRegression
from .rlp import RLP as RLP
from .s3vm import S3VM as S3VM
from .soft_margin import SoftMargin as SoftMargin
from .squared_hinge import SquaredHinge as SquaredHinge
from .sv_minimizing_lp import SVMinimizingLP as SVMinimizingLP

# Importing a formulation above is its catalogue line.
catalogue: Mapping[str, type[Formulation]] = MappingProxyType(
    {
        vars(entry)["name"]: entry
        for entry in list(globals().values())
        if isinstance(entry, type) and "name" in vars(entry)
    }
)
