"""Judges policies and agents by a log of decisions."""
