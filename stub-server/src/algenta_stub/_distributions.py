"""Drawing a simulation's variable."""

import functools
import math
import random
from collections.abc import Callable

from ._errors import Json, invalid

PARAMETERS = {
    "triangular": ("low", "high"),
    "uniform": ("low", "high"),
    "normal": ("mean", "std"),
    "lognormal": ("mean", "std"),
    "fixed": ("value",),
}
"""What each distribution needs. A triangular one also takes a `mode`, by default the middle."""


def make_sampler(name: str, distribution: str, params: Json, rng: random.Random) -> Callable[[], float]:
    """A function that draws one value of a variable, whose `params` are known to be numbers."""
    needed = PARAMETERS[distribution]
    if not params.keys() >= set(needed):
        raise invalid(f"{name} is {distribution}, so it needs {' and '.join(needed)}.")
    if distribution == "fixed":
        return lambda: float(params["value"])
    if distribution in ("normal", "lognormal"):
        mean, std = params["mean"], params["std"]
        if std < 0:
            raise invalid(f"{name}.std must not be negative.")
        if distribution == "normal":
            return functools.partial(rng.gauss, mean, std)
        if mean <= 0:
            raise invalid(f"{name}.mean must be above 0, as every lognormal value is.")
        # `mean` and `std` describe the values. The generator wants those of their logarithms.
        variance = 2 * math.log(math.hypot(1, std / mean))
        return functools.partial(rng.lognormvariate, math.log(mean) - variance / 2, math.sqrt(variance))
    low, high = params["low"], params["high"]
    if low > high:
        raise invalid(f"{name}.low must not be above {name}.high.")
    if distribution == "uniform":
        return functools.partial(rng.uniform, low, high)
    if not low <= (mode := params.get("mode", (low + high) / 2)) <= high:
        raise invalid(f"{name}.mode must lie between low and high.")
    return functools.partial(rng.triangular, low, high, mode)
