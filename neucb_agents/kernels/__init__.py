"""The hot primitives. Each is defined in torch, and may have a faster Numba twin in ``twins``."""
