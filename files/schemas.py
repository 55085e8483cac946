"""The stored form of data sets, column layouts and scalings."""

from typing import Any

from ..core.persistence.schema import Schema
from .data.dataset import Dataset, Layout
from .data.encoding import ColumnEncoding
from .scaling import Scaling

SCHEMAS: tuple[Schema[Any], ...] = (
    Schema(
        "Layout",
        Layout,
        lambda layout: {
            "width": layout.width,
            "feature_names": layout.feature_names,
            "target_name": layout.target_name,
            "target_position": layout.target_position,
            "index_base": layout.index_base,
            "text_labels": layout.text_labels,
            "columns": layout.columns,
            "read_options": layout.read_options,
        },
    ),
    Schema(
        "Dataset",
        Dataset,
        lambda dataset: {
            "X": dataset.X,
            "y": dataset.y,
            "unlabeled": dataset.unlabeled,
            "layout": dataset.layout,
            "is_precomputed": dataset.is_precomputed,
            "notes": dataset.notes,
            "skipped_rows": dataset.skipped_rows,
            "parsed_values": dataset.parsed_values,
            "copied_columns": dataset.copied_columns,
        },
    ),
    Schema(
        "ColumnEncoding",
        ColumnEncoding,
        lambda column: {
            "name": column.name,
            "kind": column.kind,
            "unit": column.unit,
            "categories": column.categories,
            "day_first": column.day_first,
            "fill_value": column.fill_value,
        },
    ),
    Schema("Scaling", Scaling, lambda scaling: {"mean": scaling.mean, "scale": scaling.scale}),
)
