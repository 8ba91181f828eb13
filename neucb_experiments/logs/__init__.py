"""Reads logs of decisions and their rewards."""
