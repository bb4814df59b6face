name: planner
capabilities:
- Algenta:
    profile: execute
    read_timeout: 20
    guardrails:
      exclude_tools:
      - recommend
      webhooks_env:
        orders: HOOK
      metadata_schema:
        properties:
          qty:
            type: integer
      datasets:
      - sales
      max_executions: 1
      require_approval: true
