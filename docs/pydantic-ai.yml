INHERIT: base.yml
site_name: Algenta for Pydantic AI
site_description: Lets a Pydantic AI agent act through the Algenta decision engine, without bypassing its checks.
docs_dir: pydantic-ai
site_dir: site/pydantic-ai
markdown_extensions:
  pymdownx.snippets:
    # A shared page names an example, and gets this framework's.
    base_path: [docs/shared, docs/examples/pydantic-ai, .]
nav:
  - Start:
      - Quickstart: index.md
      - How a decision works: lifecycle.md
      - What is protected: protection.md
  - Set up:
      - Connecting: connecting.md
      - Profiles: profiles.md
      - Guardrails: guardrails.md
      - What the model sends and reads: tools.md
  - Production:
      - Going to production: production.md
      - Tenants: tenants.md
      - Approval: approval.md
      - The ledger: ledger.md
      - Audit log and tracing: audit.md
      - Operating: operating.md
      - Failures: failures.md
  - Recipes:
      - Combine, stream and wrap: composing.md
      - Agent specs: specs.md
      - Durable execution: durable.md
      - Testing your agent: testing.md
      - The stub engine: stub.md
  - Reference:
      - API reference: api.md
      - Performance: performance.md
      - Changelog: changelog.md
      - Coming from 0.1.x: upgrading.md
