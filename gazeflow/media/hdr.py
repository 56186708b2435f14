"""High dynamic range (ITU-R BT.2100) to the ordinary pictures that models are trained on."""

from functools import cache

import numpy as np

PQ, HLG = 16, 18
"""The numbers by which files name these two transfer functions (ITU-T H.273)."""

# White paper, as opposed to a highlight, is shown at this luminance (ITU-R BT.2408).
_WHITE_NITS = 203
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32)
_KNEE = 0.7
_BRIGHTEST = 3
_LEVELS = 2**16


def to_standard_range(signal: np.ndarray, transfer: int) -> np.ndarray:
    """uint16 BT.2020 RGB, coded by `PQ` or `HLG`, to uint8 BT.709 RGB."""
    light = _decoding(transfer)[signal]
    if transfer == HLG:
        # HLG codes the light of the scene. This is what a display of 1,000 nits makes of it.
        light *= (1000 / _WHITE_NITS * (light @ _LUMINANCE) ** 0.2)[..., None]
    light = (light.reshape(-1, 3) @ _TO_BT709.T).clip(0, _BRIGHTEST)
    return _encoding()[(light * ((_LEVELS - 1) / _BRIGHTEST)).astype(np.uint16)].reshape(signal.shape)


@cache
def _decoding(transfer: int) -> np.ndarray:
    signal = np.linspace(0, 1, _LEVELS)
    if transfer == HLG:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
        light = nits / _WHITE_NITS
    return light.astype(np.float32)


@cache
def _encoding() -> np.ndarray:
    """Skin and eyes lie below the knee, and keep their brightness. Highlights are squeezed in above it."""
    light = np.linspace(0, _BRIGHTEST, _LEVELS)
    shown = np.where(light < _KNEE, light, _KNEE + (1 - _KNEE) * np.tanh((light - _KNEE) / (1 - _KNEE)))
    return np.rint(255 * shown ** (1 / 2.4)).astype(np.uint8)
