"""Plots. Each function draws on the matplotlib axes `ax`, or on new axes, and returns them."""

from .classification import bias_band, boundary, labeling, regions
from .curves import gap, path
from .models import picture
from .novelty import sphere

__all__ = ["bias_band", "boundary", "gap", "labeling", "path", "picture", "regions", "sphere"]
