"""What an application writes to declare an action: the decorator, and the function's scenario."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, TypeVar, overload

from ..types._errors import ConfigurationError

Number = float | Decimal

DECLARATION = "algenta_action"
"""The attribute of a decorated function that holds its name and its destination."""

declared_names: set[str] = set()
"""The name of each action that this process has declared. A history shows only a call's name."""


@dataclass(frozen=True)
class Scenario:
    """What an order could gain or lose. The engine simulates it, and the gates check the result.

    ```python
    Scenario("price * sold - cost", {"price": 12, "sold": (60, 100), "cost": 700}, amount=700)
    ```

    Attributes:
        formula: The net value, as arithmetic that names each variable. More is better.
        variables: For each name a number, `(low, high)` or `(low, most_likely, high)`.
        amount: What the order counts against a `Budget`. Approvers and the webhook see it too.
    """

    formula: str
    variables: Mapping[str, Number | tuple[Number, Number] | tuple[Number, Number, Number]]
    amount: Number | None = None


ActionFunction = Callable[..., Scenario | Awaitable[Scenario]]
F = TypeVar("F", bound=ActionFunction)


@overload
def action(function: F, /) -> F: ...
@overload
def action(*, name: str | None = None, destination: str | None = None) -> Callable[[F], F]: ...
def action(function: Any = None, /, *, name: str | None = None, destination: str | None = None) -> Any:
    """Declare a function as something that a model can order. It stays an ordinary function.

    Its signature is the tool's schema, and its docstring the description. It may be async. It places nothing
    itself: it returns a `Scenario`, or raises `OrderRefused`. A parameter typed `Caller` gets the agent
    run's caller, and is hidden from the model.

    ```python
    @action
    def restock(sku: str, quantity: int) -> Scenario:
        "Order more of a product from its supplier."
        return Scenario("12 * sold - cost", {"sold": (0, quantity), "cost": 4 * quantity})
    ```

    Args:
        name: The tool's name. By default the function's.
        destination: Which of `Guardrails(webhooks=...)` its orders go to, if there are several.
    """

    def declare(function: Any) -> Any:
        own = name or getattr(function, "__name__", "")
        if not (callable(function) and re.fullmatch(r"[a-zA-Z][a-zA-Z0-9_-]{0,63}", own)):
            raise ConfigurationError(
                "@action takes a function with a name of ASCII letters, digits and _, or @action(name=...)."
            )
        if vars(function).setdefault(DECLARATION, (own, destination)) != (own, destination):
            raise ConfigurationError(f"The function of {own} is already another action. Write a second one.")
        declared_names.add(own)
        return function

    return declare if function is None else declare(function)
