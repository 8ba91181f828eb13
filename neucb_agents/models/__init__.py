"""The blocks that algorithms join: networks, ways to train them, and uncertainty estimates."""
