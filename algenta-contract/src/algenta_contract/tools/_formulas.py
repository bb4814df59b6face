"""The formula of a simulation: arithmetic over its variables, written as in Python."""

import ast
import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from keyword import iskeyword
from unicodedata import is_normalized

# Not `%` or `^`: people mean a percentage and a power, and a parser reads a remainder and a bitwise operator.
_CHARACTERS = re.compile(r"[\w\s.,()+*/<>=!-]+")
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Call, ast.Name)
# A whole word that is neither the tail of a number, as in `1.e5`, nor a function that is being called.
_VARIABLE = re.compile(r"(?<![\w.])[^\W\d]\w*(?!\w|\s*\()")


def check_formula(formula: str, names: Collection[str]) -> None:
    """Raise `ValueError` unless the formula is arithmetic over exactly these variables.

    A variable that the formula leaves out adds no risk, so the simulation would pass every gate.
    """
    for name in names:
        # A parser normalizes names, so it would not find one that is spelt in another form.
        if not _VARIABLE.fullmatch(name) or iskeyword(name) or not is_normalized("NFKC", name):
            raise ValueError(f"{name[:40]!r} cannot stand in a formula. Name it otherwise, as in unit_cost")
    used, listed = _find_variables(formula), _join(names)
    if used is None:
        raise ValueError(f"The formula should be arithmetic over {listed}, with + - * / ** and plain numbers")
    if unknown := [name for name in used if name not in names]:
        raise ValueError(f"The formula names {_join(unknown)}, but the variables are {listed}")
    if unused := [name for name in names if name not in used]:
        raise ValueError(f"The formula does not use {_join(unused)}. It should name each of {listed}")


def inline_numbers(formula: str, numbers: Mapping[str, float]) -> str:
    """Write fixed numbers into a formula in place of their names.

    The engine does not say whether it takes a range of no width, or a number with an exponent.
    """
    literals = {}
    for name, number in numbers.items():
        exact = Decimal(str(+number))
        if not exact.is_finite():
            raise ValueError(f"{name} should be a finite number")
        literals[name] = f"({exact:f})" if exact.is_signed() else f"{exact:f}"
    return _VARIABLE.sub(lambda word: literals.get(word[0], word[0]), formula)


def _find_variables(formula: str) -> list[str] | None:
    """The variables that a formula names, or `None` if it is not arithmetic."""
    try:
        nodes = list(ast.walk(ast.parse(formula.strip(), mode="eval")))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    if not _CHARACTERS.fullmatch(formula) or not all(map(_is_arithmetic, nodes)):
        return None
    functions = {node.func for node in nodes if isinstance(node, ast.Call)}
    return [node.id for node in nodes if isinstance(node, ast.Name) and node not in functions]


def _is_arithmetic(node: ast.AST) -> bool:
    if isinstance(node, ast.Constant):
        return type(node.value) in (int, float)
    if isinstance(node, ast.Call):
        return isinstance(node.func, ast.Name)
    return isinstance(node, _OPERATIONS) or not isinstance(node, ast.expr)


def _join(names: Collection[str]) -> str:
    return ", ".join(name[:40] for name in list(dict.fromkeys(names))[:20])
