import os

from decision_engine import AlgentaClient  # pip install algenta-sdk

# Always give base_url: without it, the SDK talks to the vendor's cloud.
origin = os.environ["ALGENTA_BASE_URL"].rstrip("/").removesuffix("/mcp")

with AlgentaClient(
    base_url=origin, api_key=os.environ["ALGENTA_API_KEY"]
) as client:
    policy = client.update_execution_policy(min_confidence=0.9, risk_floor=500)
    print(policy.min_confidence, policy.risk_floor)

    # Once you know what an order earned. The id is its `decision_id`.
    print(client.record_outcome("dec_0001", actual_outcome=1350).actual_outcome)
