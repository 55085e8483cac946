"""scikit-learn estimators over `solve`. Importing this package imports scikit-learn."""

from .joint import MSVC
from .outliers import SVDD, OneClassSVM
from .regression import SVR, NuSVR, QuantileSVR
from .transductive import S3VC
from .two_class import L1SVC, LPSVC, SVC, NuSVC, RLPClassifier

__all__ = [
    "L1SVC",
    "LPSVC",
    "MSVC",
    "S3VC",
    "SVC",
    "SVDD",
    "SVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "QuantileSVR",
    "RLPClassifier",
]
