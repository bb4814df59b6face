"""What a model is offered, how its arguments are read, and what it reads of a result."""

from ._arguments import read_arguments
from ._dataset_hints import Dataset, with_datasets
from ._definitions import define
from ._rendering import render

__all__ = [
    "Dataset",
    "define",
    "read_arguments",
    "render",
    "with_datasets",
]
