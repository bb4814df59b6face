INHERIT: base.yml
site_name: Algenta for Haystack
site_description: Lets a Haystack agent act through the Algenta decision engine, without bypassing its checks.
docs_dir: haystack
site_dir: site/haystack
markdown_extensions:
  pymdownx.snippets:
    # A shared page names an example, and gets this framework's.
    base_path: [docs/shared, docs/examples/haystack, .]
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
      - Save and load: saving.md
      - Resume from a snapshot: snapshots.md
      - Pipelines without an Agent: pipelines.md
      - State and other tools: state.md
      - Testing your agent: testing.md
      - The stub engine: stub.md
  - Reference:
      - API reference: api.md
      - Performance: performance.md
      - Changelog: changelog.md
      - Coming from 0.1.x: upgrading.md
