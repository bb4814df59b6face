# What both sites share. Build them from the repository's root.
theme:
  font: false
  custom_dir: theme
  features: [content.code.copy, navigation.footer]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
markdown_extensions:
  attr_list: {}
  md_in_html: {}
  tables: {}
  toc: {permalink: true, toc_depth: 2}
  pymdownx.highlight: {}
  pymdownx.superfences: {}
  pymdownx.snippets: {check_paths: true}
plugins:
  search: {}
  mkdocstrings:
    handlers:
      python:
        paths: [../algenta-contract/src, ../haystack-algenta/src, ../pydantic-ai-algenta/src, ../stub-server/src]
        options:
          heading_level: 2
          merge_init_into_class: true
          members_order: source
          separate_signature: true
          show_bases: false
          show_root_full_path: false
          show_root_heading: true
          show_source: false
          docstring_section_style: list
          filters: ["!^_"]
nav:
  - Quickstart: index.md
  - Connecting: connecting.md
  - Profiles: profiles.md
  - The decision lifecycle: lifecycle.md
  - Guardrails, audit and override: guardrails.md
  - Failures: failures.md
  - Recipes: recipes.md
  - Testing your agent: testing.md
  - Performance: performance.md
  - Coming from 0.1.x: upgrading.md
  - API reference: api.md
