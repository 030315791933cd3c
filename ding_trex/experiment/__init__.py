"""The implementation of the commands that work with runs, in one subpackage per command.

Each imports only those before it: `arms`, `export`, `evaluate`, `record`, `compare`, `report`.
`audit` needs no run, and imports none of them.
"""
