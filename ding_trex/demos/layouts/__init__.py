"""Conversion of a source's content to episodes.

`nested_lists` and `tuples` reduce every container to the flat columns of `columns`, and `column_reader` reads those.
"""
