"""Configs: each `get_config(size)` returns the settings of one system."""
