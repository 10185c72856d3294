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
            # The arguments of a pydantic model are its fields, which have no signature in the source.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
validation:
  links:
    not_found: info  # pages also link to the repository's own files; tests/test_docs.py checks every link
