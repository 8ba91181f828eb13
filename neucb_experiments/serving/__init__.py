"""Answers requests with an agent, and logs what it chose."""
