# The project's own ruff, which `make lint` installs, so that this and CI never disagree.
repos:
  - repo: local
    hooks:
      - {id: ruff-check, name: ruff check, entry: .venv/bin/ruff check --fix, language: system, types_or: [python, jupyter]}
      - {id: ruff-format, name: ruff format, entry: .venv/bin/ruff format, language: system, types_or: [python, jupyter]}
