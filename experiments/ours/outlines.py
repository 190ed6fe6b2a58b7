"""Simulated outlines, drawn by workers of whom some are careless."""

import numpy as np
import pandas as pd

DESIGNS = "careful", "careless", "lapses", "generous", "speckled", "whole"


def simulate(
    design: str, n_images: int = 40, size: int = 96, seed: int = 0, n_workers: int = 5
) -> tuple[pd.DataFrame, pd.Series]:
    """Five masks of each image, and the true ones. Each is a blob, whose radius wavers with angle.

    In `careless`, two workers in five draw far off. In `lapses` anybody does, one time in four, or
    leaves the image blank. In `generous`, two draw a third too wide. In `speckled`, pixels flip.
    In `whole`, two mark the whole image.
    """
    random, rows, truths = np.random.default_rng(seed), [], {}
    y, x = np.mgrid[:size, :size] / size

    def waves(sd: float) -> np.ndarray:
        return random.normal(0, sd, (2, 4)) / np.arange(1, 5)

    def blob(centre: np.ndarray, radius: float, wave: np.ndarray) -> np.ndarray:
        turns = np.multiply.outer(np.linspace(-np.pi, np.pi, 90), np.arange(2, 6))
        reach = radius * np.exp(np.cos(turns) @ wave[0] + np.sin(turns) @ wave[1])
        angle = np.arctan2(y - centre[0], x - centre[1])
        return np.hypot(y - centre[0], x - centre[1]) < np.interp(angle, turns[:, 0] / 2, reach)

    for image in range(n_images):
        centre, radius, wave = random.uniform(0.35, 0.65, 2), random.uniform(0.1, 0.25), waves(0.15)
        truths[image] = blob(centre, radius, wave)
        for worker in random.permutation(n_workers)[:5]:
            odd = worker % 5 < 2
            lapse = design == "lapses" and random.random() < 0.25
            sd = 0.3 if lapse or (odd and design == "careless") else 0.04 + 0.01 * (worker % 5)
            wider = np.exp(random.normal(0, sd / 2)) * (1 + (odd and design == "generous") / 3)
            mask = blob(centre + random.normal(0, sd * radius, 2), radius * wider, wave + waves(sd))
            if design == "speckled":
                mask ^= random.random(mask.shape) < (0.2 if odd else 0.02)
            mask |= odd and design == "whole"
            rows.append((image, f"w{worker}", mask & (not lapse or random.random() < 0.7)))
    return pd.DataFrame(rows, columns=["task", "worker", "label"]), pd.Series(truths, dtype=object)


def mean_iou(found: pd.Series, truth: pd.Series) -> float:
    return float(
        np.mean([(found[k] & own).sum() / (found[k] | own).sum() for k, own in truth.items()])
    )
