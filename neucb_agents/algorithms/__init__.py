"""The named algorithms. Each joins blocks from ``models`` with an exploration rule."""
