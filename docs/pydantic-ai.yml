INHERIT: base.yml
site_name: Algenta for Pydantic AI
docs_dir: pydantic-ai
site_dir: site/pydantic-ai
markdown_extensions:
  pymdownx.snippets:
    # A shared page names an example, and gets this framework's.
    base_path: [docs/shared, docs/examples/pydantic-ai]
