INHERIT: base.yml
site_name: Algenta for Pydantic AI
site_description: Lets a Pydantic AI agent act through the Algenta decision engine, without bypassing its checks.
docs_dir: pydantic-ai
site_dir: site/pydantic-ai
markdown_extensions:
  pymdownx.snippets:
    # A shared page names an example, and gets this framework's.
    base_path: [docs/shared, docs/examples/shared, docs/examples/pydantic-ai, .]
nav:
  - Start:
      - Quickstart: index.md
      - How an order works: lifecycle.md
      - Actions: actions.md
      - Approval: approval.md
      - Callers and tenants: tenants.md
      - What is protected: protection.md
  - Set up:
      - The engine: engine.md
      - The webhook: webhook.md
      - Connecting: connecting.md
      - Limits and budgets: guardrails.md
  - Production:
      - Going to production: production.md
      - The ledger: ledger.md
      - Operating: operating.md
      - Audit log and tracing: audit.md
      - Failures: failures.md
  - Recipes:
      - Combine and stream: composing.md
      - Agent specs: specs.md
      - Durable execution: durable.md
      - Testing your agent: testing.md
      - The stub engine: stub.md
  - Advanced:
      - Letting the model write the simulation: three-calls.md
      - What the model sends and reads: tools.md
      - Advanced settings: advanced.md
  - Reference:
      - API reference: api.md
      - Performance: performance.md
      - Changelog: changelog.md
      - Coming from 0.1.x: upgrading.md
