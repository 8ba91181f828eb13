"""Draws the regret so far with NumPy alone."""

import numpy as np

_HEIGHT, _WIDTH, _MARGIN = 240, 320, 24
_INK, _CURVE = (60, 60, 60), (0, 114, 178)

# Glyphs of 5 rows by 3 columns; each octal digit is one row.
_GLYPHS = dict(
    zip(
        "0123456789.",
        "75557 26227 71747 71717 55711 74717 74757 71111 75757 75717 00002".split(),  # noqa: SIM905
    )
)


def draw_regret(regrets: np.ndarray, horizon: int) -> np.ndarray:
    """An RGB image of cumulative regret against rounds, with its total and the horizon marked."""
    image = np.full((_HEIGHT, _WIDTH, 3), 255, np.uint8)
    left, right, top, bottom = _MARGIN, _WIDTH - _MARGIN, _MARGIN, _HEIGHT - _MARGIN
    image[top : bottom + 1, left] = image[bottom, left : right + 1] = _INK
    curve = np.concatenate([[0.0], np.cumsum(regrets)])
    rounds = np.linspace(0, len(regrets), 4 * _WIDTH)
    heights = np.interp(rounds, np.arange(len(curve)), curve) / (curve[-1] or 1.0)
    x = np.rint(left + (right - left) * rounds / horizon).astype(int)
    y = np.rint(bottom - (bottom - top) * heights).astype(int)
    image[y, x] = image[y - 1, x] = image[y, x + 1] = _CURVE
    _write(image, f"{curve[-1]:.1f}", top - 16, left)
    _write(image, str(horizon), bottom + 6, right - 8 * len(str(horizon)))
    return image


def _write(image: np.ndarray, text: str, top: int, left: int) -> None:
    for place, character in enumerate(text[:30]):
        bits = np.array([[int(row) & bit for bit in (4, 2, 1)] for row in _GLYPHS[character]]) > 0
        start = left + 8 * place
        image[top : top + 10, start : start + 6][bits.repeat(2, 0).repeat(2, 1)] = _INK
