# The hooks run the versions in uv.lock. Install them with: ./dev pre-commit install
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ./dev ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: ./dev ruff format --force-exclude
        language: system
        types: [python]
      - id: import-linter
        name: import-linter
        entry: ./dev lint-imports
        language: system
        files: ^ding_trex/
        pass_filenames: false
      - id: uv-lock
        name: uv.lock is current
        entry: ./dev uv lock --check
        language: system
        files: ^(pyproject\.toml|uv\.lock)$
        pass_filenames: false
