model: openai:gpt-6.1-sol
capabilities:
  - Algenta:
      profile: execute
      actions: [shop.restock]
      guardrails:
        webhook_url_env: ORDERS_WEBHOOK_URL
        max_executions: 1
