site_name: hepreco
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
validation:
  links:
    not_found: info  # pages also link to the repository's own files; tests/test_docs.py checks every link
