"""Parsing of CSV, Parquet and Arrow tables. `table` and `number_parsing` import pandas, so import them lazily."""
