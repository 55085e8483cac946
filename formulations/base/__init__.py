"""The machinery that the formulations share. Authors of formulations import it from `svmatlas.extend`."""

from .formulation import Formulation as Formulation
from .labeled import Labeled as Labeled
