"""The webhook, which books each order once. Start it in this folder:

uvicorn receiver:app --port 9000
"""

import json
import os
import sqlite3

from fastapi import FastAPI, HTTPException, Request

from haystack_algenta import InvalidDelivery, verify_delivery

SECRET = os.environ["ALGENTA_WEBHOOK_SECRET"]
books = sqlite3.connect("purchases.db", isolation_level=None)
books.execute(
    "CREATE TABLE IF NOT EXISTS purchases (id PRIMARY KEY, tenant, action, terms)"
)
app = FastAPI()


@app.post("/orders")
async def receive(request: Request) -> None:
    """Act on the signed terms alone. A repeat gets a 200 too, and books nothing."""
    try:
        order = verify_delivery(await request.body(), SECRET)
    except InvalidDelivery as error:
        raise HTTPException(401, str(error)) from None
    row = order.order_id, order.tenant, order.action, json.dumps(order.arguments)
    books.execute("INSERT OR IGNORE INTO purchases VALUES (?, ?, ?, ?)", row)
