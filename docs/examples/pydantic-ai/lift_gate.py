import asyncio
import os

from pydantic_ai_algenta import operator_client


async def main():
    async with operator_client() as client:
        receipt = await client.execute_decision(
            "dec_0002",
            webhook_url=os.environ["ALGENTA_WEBHOOK_URL"],
            override_safety=True,
        )
    print(receipt.execution_status, receipt.safety_overridden)


asyncio.run(main())
