"""Turns raw requests, as dicts or tables, into what an agent reads."""
