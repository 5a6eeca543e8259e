"""Measures Outseal beside other tools. bench/run installs what this needs, and starts it."""
