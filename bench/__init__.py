"""Measures Outseal beside its peers. bench/run installs what this needs, and starts it."""
