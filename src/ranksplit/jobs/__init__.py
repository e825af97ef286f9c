"""Whole jobs from files to files. Each command is a thin call to one of these."""
