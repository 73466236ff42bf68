"""The raw score of a LightGBM model, from its text. Rows go through a tree side by side, which LightGBM's do not."""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from certune._arrays import Floats, Ints
from certune._compile import kernel

_TILE = 256
_CELLS_AT_A_TIME = 2**21
_AVERAGED = "\naverage_output\n"


class Forest(NamedTuple):
    """All trees' splits, end to end. A tree numbers its splits and then its leaves: a child follows its parent."""

    columns: Ints  # the inputs that any split reads
    starts: Ints  # each tree's first split, and the end. Tree t's leaves begin at starts[t] + t.
    column: Ints  # a place in `columns`
    threshold: NDArray[np.float32]
    children: NDArray[np.int32]  # (splits, 2)
    leaves: Floats

    @classmethod
    def parsed(cls, text: str) -> "Forest":
        """A ValueError if the model is damaged, or is more than a sum of trees that compare with thresholds."""

        def field(name: str, kind: type = np.int64) -> NDArray[Any]:
            return np.array(" ".join(re.findall(f"^{name}=(.*)$", text, re.MULTILINE)).split(), kind)

        # Of a decision's bits, only the second is harmless: the side for a gap, which `scores` refuses.
        if (field("decision_type") & ~2).any():
            raise ValueError("a tree splits on categories or on missing values")
        if field("is_linear").any() or (field("num_tree_per_iteration") != 1).any() or _AVERAGED in text:
            raise ValueError("the model is not one sum of constant leaves")
        sizes, leaves, exact = field("num_leaves") - 1, field("leaf_value", float), field("threshold", float)
        columns, column = np.unique(field("split_feature"), return_inverse=True)
        children = np.column_stack([field("left_child"), field("right_child")])  # a leaf is ~its number
        starts, size = np.append(0, np.cumsum(sizes)), np.repeat(sizes, sizes)[:, None]
        place = (np.arange(starts[-1]) - np.repeat(starts[:-1], sizes))[:, None]
        if not (
            len(column) == len(exact) == len(children) == starts[-1] == len(leaves) - len(sizes)
            and "end of trees" in text
            and np.where(children < 0, ~children <= size, (children > place) & (children < size)).all()
        ):
            raise ValueError("a tree is damaged")
        # Inputs are in single precision, so rounding down keeps every comparison.
        rounded = exact.astype(np.float32)
        threshold = np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded)
        children = np.where(children < 0, size + ~children, children)
        return cls(columns, starts, column, threshold, children.astype(np.int32), leaves)

    def scores(self, inputs: Any) -> Floats:
        """`inputs` is (rows, features) in single precision and without NaN: an array or a CSR matrix."""
        if inputs.dtype != np.float32:
            raise ValueError("the trees' inputs are not in single precision")
        scores, step = np.zeros(inputs.shape[0]), _CELLS_AT_A_TIME // (len(self.columns) + 1) + 1
        for start in range(0, len(scores), step):
            x = inputs[start : start + step][:, self.columns].T
            x = np.ascontiguousarray(x if isinstance(x, np.ndarray) else x.toarray())
            if np.isnan(x).any():
                raise ValueError("the trees' inputs have missing values")
            _add_scores(x, *self[1:], scores[start : start + step])
        return scores


@kernel
def _add_scores(
    x: NDArray[np.float32],
    starts: Ints,
    column: Ints,
    threshold: NDArray[np.float32],
    children: NDArray[np.int32],
    leaves: Floats,
    into: Floats,
) -> None:
    at = np.empty(_TILE, np.int32)
    for first in range(0, len(into), _TILE):
        count = min(_TILE, len(into) - first)
        for tree in range(len(starts) - 1):
            at[:count] = 0
            for split in range(starts[tree], starts[tree + 1]):
                # Unsigned places need no check for wrapping, which would keep the loop from vectorising.
                read, limit = np.uint64(column[split]), threshold[split]
                here, left, right = np.int32(split - starts[tree]), children[split, 0], children[split, 1]
                for row in range(count):
                    child = left if x[read, np.uint64(first + row)] <= limit else right
                    # A plain condition would compile to a masked store, which is slow.
                    at[row] = max(at[row], child if at[row] == here else np.int32(0))
            before = 2 * starts[tree] + tree - starts[tree + 1]
            for row in range(count):
                into[np.uint64(first + row)] += leaves[np.uint64(before + at[row])]
