import os

from decision_engine import AlgentaClient  # pip install algenta-sdk

# Always give base_url: without it, the SDK talks to the vendor's cloud.
origin = os.environ["ALGENTA_BASE_URL"].rstrip("/").removesuffix("/mcp")
client = AlgentaClient(
    base_url=origin, api_key=os.environ["ALGENTA_API_KEY"], max_retries=0
)

with client:
    receipt = client.execute_decision(
        "dec_0002",
        webhook_url=os.environ["ALGENTA_WEBHOOK_URL"],
        override_safety=True,
    )
print(receipt.execution_status, receipt.safety_overridden)
