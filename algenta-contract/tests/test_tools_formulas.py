import random
from decimal import Decimal

import pytest

from algenta_contract.tools._formulas import check_formula, inline_numbers


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        (" revenue - cost\n", ["revenue", "cost"]),
        ("12 * min(demand, 100) - 7e2", ["demand"]),
        ("max(max, 0) ** 2", ["max"]),
        ("größe * 2 if größe > 1 else -größe", ["größe"]),
    ],
)
def test_a_formula_over_exactly_its_variables_passes(formula, names):
    assert check_formula(formula, names) is None


@pytest.mark.parametrize(
    ("formula", "names", "message"),
    [
        ("a - b", ["revenue", "cost"], "names a, b, but the variables are revenue, cost"),
        ("12 - 7", ["demand"], "does not use demand"),
        ("price(units)", ["price", "units"], "does not use price"),
        ("Revenue", ["revenue"], "names Revenue, but"),
        *[
            (name, [name], "cannot stand in a formula")
            for name in ("unit cost", "a-b", "2x", "yield", "ﬁx", "")
        ],
        *[
            (formula, ["x"], "should be arithmetic over x")
            for formula in (
                *("", "x -", "y = x", "x - 1,500", "x - $5", "x * 5% + 1", "x ^ 2", "x # - 5", "2(x)"),
                *("x.real", "x + 'a'", "x + True", "x + 2j", "x\0", "(" * 500 + "x" + ")" * 500),
            )
        ],
    ],
)
def test_any_other_formula_is_refused_with_the_cause(formula, names, message):
    with pytest.raises(ValueError, match=message):
        check_formula(formula, names)


def test_only_whole_names_of_variables_are_replaced():
    numbers = {"cost": 7, "min": -2.5, "e5": 1e-7, "big": 1e21, "price": Decimal("1.10")}
    assert (
        inline_numbers("min (min, cost) ** 2 - unit_cost - costs + 1.e5 * e5 / big * price", numbers)
        == "min ((-2.5), 7) ** 2 - unit_cost - costs + 1.e5 * 0.0000001 / 1000000000000000000000 * 1.10"
    )


@pytest.mark.parametrize("number", [float("nan"), float("inf")])
def test_a_number_that_is_not_finite_is_refused(number):
    with pytest.raises(ValueError, match="cost should be a finite number"):
        inline_numbers("cost", {"cost": number})


def test_a_formula_keeps_its_value_when_numbers_are_written_into_it():
    rng, formula = random.Random(0), "a ** 2 - b * x - -ab / a"
    for _ in range(300):
        numbers = {name: rng.uniform(-1, 1) * 10 ** rng.randint(-20, 20) for name in ("a", "b", "ab")}
        inlined = inline_numbers(formula, numbers)
        check_formula(inlined, ["x"])
        assert eval(inlined, {"x": 3}) == pytest.approx(eval(formula, {"x": 3, **numbers}))
