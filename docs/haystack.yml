INHERIT: base.yml
site_name: Algenta for Haystack
docs_dir: haystack
site_dir: site/haystack
markdown_extensions:
  pymdownx.snippets:
    # A shared page names an example, and gets this framework's.
    base_path: [docs/shared, docs/examples/haystack]
