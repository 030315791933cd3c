from tests.demos.fixtures import write_csv  # noqa: F401
