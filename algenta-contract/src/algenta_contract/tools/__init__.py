"""What a model is offered, how its arguments are read, and what it reads of a result. No I/O."""

from ._arguments import is_complaint, read_arguments
from ._datasets import Dataset, fetch_datasets, with_datasets
from ._definitions import define
from ._rendering import DEFAULT_MAX_RESULT_CHARS, render

__all__ = [
    "DEFAULT_MAX_RESULT_CHARS",
    "Dataset",
    "define",
    "fetch_datasets",
    "is_complaint",
    "read_arguments",
    "render",
    "with_datasets",
]
