"""The papers' tables: each `get_table(size)` returns rows for --mode=table."""
