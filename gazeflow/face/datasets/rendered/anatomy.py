"""What all rendered people share: the kit, where things are on its face, and the ways in which lids differ."""

from pathlib import Path

import numpy as np

from gazeflow.face.datasets.rendered.kit import LASH_RING, eye_points, read_kit
from gazeflow.face.datasets.rendered.light import visibility
from gazeflow.face.datasets.rendered.raster import normals_of


def bell(distance: np.ndarray, width: float) -> np.ndarray:
    return np.exp(-0.5 * (distance / width) ** 2)


def ramp(value: np.ndarray, start: float, end: float) -> np.ndarray:
    """0 at `start` and 1 at `end`, smoothly."""
    share = np.clip((value - start) / (end - start), 0, 1)
    return share * share * (3 - 2 * share)


class Anatomy:
    """Everything here is measured once, on the neutral head. An array has a value for each of its points."""

    def __init__(self, folder: Path) -> None:
        self.kit = kit = read_kit(folder)
        x, y, z = kit.neutral.T
        self.normals = normals_of(kit.neutral, kit.triangles)
        self.visibility = visibility(kit.neutral, self.normals, kit.triangles)
        self.openness = (self.visibility.mean(0) / 0.45).clip(0, 1)
        # The head unrolled as a cylinder, in millimetres at about the face's radius.
        self.unrolled = np.stack([100 * np.arctan2(x, z), y], 1)

        lids = [self._lash_lines(side) for side in (1, -1)]
        self.upper_lids, self.lower_lids = [lid[0] for lid in lids], [lid[1] for lid in lids]
        upper, lower = kit.neutral[self.upper_lids[0]], kit.neutral[self.lower_lids[0]]
        top, bottom = (np.interp(abs(x), lid[:, 0], lid[:, 1]) for lid in (upper, lower))
        # From 0 at the inner corner of the eye to 1 at the outer.
        self.along = (abs(x) - upper[0, 0]) / (upper[-1, 0] - upper[0, 0])
        self.is_upper = ramp(y - (top + bottom) / 2, -0.7, 0.7)
        mirrored = np.stack([abs(x), y, z], 1)
        self.from_lashes = np.linalg.norm(mirrored[:, None] - np.r_[upper, lower], axis=2).min(1)
        self.from_lashes[kit.ring <= LASH_RING] = 0

        self.traits = self._traits(mirrored)
        self.regions = self._regions(mirrored)

    def _lash_lines(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """The points of the upper and the lower lid, each from the inner corner to the outer."""
        outward, y = side * self.kit.neutral[:, 0], self.kit.neutral[:, 1]
        loop = np.flatnonzero((self.kit.ring == LASH_RING) & (outward > 0))
        loop = loop[outward[loop].argsort()]
        corners = loop[[0, -1]]
        height = y[loop] - np.interp(outward[loop], outward[corners], y[corners])
        return loop[height >= -1e-4], loop[height <= 1e-4]

    def _traits(self, mirrored: np.ndarray) -> dict[str, np.ndarray]:
        """Shapes that the kit's smooth identity modes lack. Each moves the skin by a millimetre or so."""
        x, y, z = mirrored.T
        upper, lower, gap, along = self.is_upper, 1 - self.is_upper, self.from_lashes, self.along
        arch = np.sin(np.pi * along.clip(0, 1))
        near, front = bell(gap, 6), ramp(z, 60, 80)
        shapes = {
            "outer corner raised": (near * 2 * (along - 0.5), (0, 1, 0)),
            "wider": (near * 2 * (along - 0.5), (1, 0, 0)),
            "opening raised": (near, (0, 1, 0)),
            "inner corner lowered": (bell(gap, 4) * bell(along + 0.03, 0.17), (0.3, -1, 0)),
            "outer corner lowered": (bell(gap, 5) * bell(along - 1.05, 0.2), (0.3, -1, 0)),
            "lower lid raised": (lower * arch * bell(gap, 5), (0, 1, 0.2)),
            "peak inward": (upper * bell(gap, 4) * np.sin(2 * np.pi * along.clip(0, 1)), (0, 1, 0)),
            "hood": (upper * bell(gap - 5.5, 2.5) * bell(along - 0.55, 0.5), (0, -0.8, 1)),
            "inner fold": (bell(x - 19.5, 3.5) * bell(y - 36, 3.5) * front, (0.6, -0.5, 1)),
            "bag": (lower * bell(gap - 3.5, 2) * bell(along - 0.5, 0.35), (0, 0, 1)),
            "flat bridge": (
                front * (bell(x, 9) * bell(y - 32, 17) + 0.6 * bell(x - 15, 22) * bell(y - 54, 7)),
                (0, 0, -1),
            ),
        }
        unmirror = np.stack([np.sign(self.kit.neutral[:, 0]), np.ones_like(x), np.ones_like(x)], 1)
        traits = {name: (np.outer(*shape) * unmirror).astype(np.float32) for name, shape in shapes.items()}
        for trait in traits.values():
            eye_points(trait)[:] = 0
        return traits

    def _regions(self, mirrored: np.ndarray) -> dict[str, np.ndarray]:
        """How far each point belongs to each part that has its own colour."""
        x, y, z = mirrored.T
        upper, lower, gap, along, ring = self.is_upper, 1 - self.is_upper, self.from_lashes, self.along, self.kit.ring
        lips = ramp(np.hypot(x / 26, (y + 34) / 10.5), 1.1, 0.85) * (z > 85)
        lashed = ramp(along, 0, 0.3)
        ears = ramp(x, 74, 79) * ramp(y, 62, 52)
        hairline = np.interp(z, [-10, 15, 45, 70, 100], [-40, 45, 45, 88, 98])
        regions = {
            "socket": ring < 1,
            "caruncle": (ring <= LASH_RING) * ramp(along, 0.24, 0.1),
            "upper margin": upper * ramp(gap, 1.3, 0.3),
            "lower lid": lower * bell(gap - 1, 2.5),
            "outer corner": bell(x - 48, 4.5) * bell(y - 34 + 0.25 * (x - 46), 1.7) * (z > 60),
            "inner hollow": bell(x - 16, 5.5) * bell(y - 35, 9) * (z > 60),
            "lid below crease": upper * ramp(gap, 5, 2.5),
            "waterline": (ring < LASH_RING) * lower,
            "upper lash line": upper * lashed * ramp(gap, 1.7, 0.6),
            "lower lash line": lower * lashed * bell(gap, 0.8) * (ring >= LASH_RING),
            "liner": upper * ramp(along, -0.1, 0.4) * ramp(gap, 2.4, 1.2),
            "upper lid": upper * bell(gap, 6),
            "under eye": lower * bell(gap - 6, 4) * bell(along - 0.3, 0.45),
            "orbit": bell(gap, 9),
            "cheeks": bell(x - 42, 16) * bell(y - 5, 16) * (z > 50),
            "oily": bell(x, 9) * bell(y - 15, 20) + 0.6 * bell(x - 42, 14) * bell(y - 14, 8),
            "lips": lips,
            "beard": ramp(y + 14 - 0.008 * x**2, 3, -6) * ramp(y, -100, -80) * ramp(z, 20, 40) * (1 - lips),
            "scalp": ramp(y - hairline, -5, 5) * (1 - ears),
            "clothes": ramp(y + 0.3 * z, -105, -112),
        }
        return {name: weight.astype(np.float32) for name, weight in regions.items()}
