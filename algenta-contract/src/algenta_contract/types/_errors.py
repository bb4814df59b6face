"""What the contract raises. Adapters turn these into their framework's own types."""


class AlgentaError(Exception):
    """The root of our errors. `toolset.orders` raises it when the engine fails."""


class ConfigurationError(AlgentaError, ValueError):
    """A setting is wrong. Only the developer can fix it."""


class LedgerError(AlgentaError):
    """The ledger's database could not be read or written."""


class OrderRefused(AlgentaError):
    """An order is not placed, for a reason that the model may read.

    Raise it in an action. `toolset.orders` raises it too, when a rule refuses what you ask.

    ```python
    raise OrderRefused("That product is discontinued.")
    ```
    """


class InvalidDelivery(AlgentaError):
    """A request to a webhook does not carry a valid, current signature."""


class CallRefused(AlgentaError):
    """A call's tool or arguments are wrong, so it was not sent."""


class CallPostponed(AlgentaError):
    """A sender did not send a call, because its framework wants an approval first."""


class Fault(AlgentaError):
    """A request got no usable answer.

    Attributes:
        may_have_acted: The engine may have carried the request out.
        retry_after: The least wait, in seconds, after which another try could work. `None` if none could.
        error_type: Names the cause in a span.
    """

    def __init__(
        self, message: str, *, may_have_acted: bool, retry_after: float | None = None, error_type: str = ""
    ) -> None:
        super().__init__(message)
        self.may_have_acted, self.retry_after = may_have_acted, retry_after
        self.error_type = error_type or "invalid_response"


class KeyRefused(AlgentaError):
    """The engine wants a key, or another key."""

    def __init__(self, address: str) -> None:
        super().__init__(
            f"{address} refused the request for a missing or wrong API key (401). "
            "Set ALGENTA_API_KEY, or pass api_key=, to a key of that engine."
        )
