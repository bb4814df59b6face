name: planner
capabilities:
  - Algenta:
      profile: execute
      headers: {X-Team: ops}
      read_timeout: 20
      guardrails:
        webhook_url_env: HOOK
        require_evidence: true
        exclude_tools: [recommend]
