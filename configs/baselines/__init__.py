"""The baselines of the papers, and floors that have no parameters."""
