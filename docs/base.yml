# What both sites share. Build them from the repository's root.
# llms.txt links to SITE_URL. The engine has port 8000.
site_url: !ENV [SITE_URL, "http://localhost:8080/"]
dev_addr: localhost:8080
theme:
  font: false
  custom_dir: theme
  features: [content.code.copy, navigation.footer, navigation.sections]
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
  pymdownx.highlight: {pygments_lang_class: true}
  pymdownx.superfences: {}
  pymdownx.snippets: {check_paths: true}
plugins:
  search: {}
  llmstxt:
    full_output: llms-full.txt
    sections:
      Manual: ["*.md"]
  mkdocstrings:
    handlers:
      python:
        paths: [../algenta-contract/src, ../haystack-algenta/src, ../pydantic-ai-algenta/src, ../stub-server/src]
        options:
          heading_level: 2
          merge_init_into_class: true
          members_order: source
          separate_signature: true
          show_attribute_values: false
          show_bases: false
          show_root_full_path: false
          show_root_heading: true
          show_source: false
          docstring_section_style: list
          filters: ["!^_"]
          extensions: [real_defaults.py]
