"""Reads Vowpal Wabbit's logs: its text format, single-line and ADF, and DSJSON."""
