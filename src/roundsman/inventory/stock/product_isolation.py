"""Tests whether a tag is apart from its product, whose other tags usually share one fixture."""

import numpy as np
from scipy.spatial import KDTree

from roundsman.core.typing import BoolArray, FloatArray

PRODUCT_RADIUS = 2.5  # m within which a tag is with another of its product
MAX_FALSE_DISCOVERY_RATE = 0.3


def has_few_neighbors(points: FloatArray, anchors: FloatArray, max_count: int = 0) -> BoolArray:
    """Return whether each of `points` has at most `max_count` `anchors` of its product in `PRODUCT_RADIUS`.

    Both have finite rows of x, y and a product index.
    """
    scale = (1, 1, 2 * PRODUCT_RADIUS)  # the third axis separates the products
    tree = KDTree(anchors * scale, balanced_tree=False)
    distances, _ = tree.query(points * scale, [max_count + 1], distance_upper_bound=PRODUCT_RADIUS)
    return np.asarray(np.isinf(distances[:, 0]))


def select_excess_tags(is_isolated: BoolArray, is_suspect: BoolArray, is_control: BoolArray) -> BoolArray:
    """Return the mask of isolated suspects, or an empty one if the controls' isolation rate explains them.

    In a store that scatters its products, isolation is no evidence, and the controls show that.
    """
    is_selected = is_isolated & is_suspect
    expected_count = is_isolated[is_control].mean() * is_suspect.sum() if is_control.any() else np.inf
    return np.asarray(is_selected & (expected_count <= MAX_FALSE_DISCOVERY_RATE * is_selected.sum()))
