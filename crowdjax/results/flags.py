"""What is the matter with a worker, in words."""

import numpy as np
import pandas as pd

from crowdjax.core.standing import UNDECIDED
from crowdjax.results.fitted import Fit


def flag_workers(fit: Fit) -> pd.Series:
    """For each worker, a reason to doubt them in words, or the empty string.

    Each reason is judged from the labels, against the other workers', so it means the same under
    every model.

    Args:
        fit: what `crowdjax.fit` returned.

    Returns:
        The reasons, indexed by worker.

    Example:
        >>> import crowdjax as cj, pandas as pd
        >>> given = {"ann": range(20), "bo": range(20), "cy": range(20, 0, -1), "di": [0] * 20}
        >>> labels = pd.DataFrame(given).reset_index(names="task")
        >>> fit = cj.fit(labels.melt("task", var_name="worker", value_name="label"), "mean")
        >>> flag_workers(fit).to_dict()
        {'ann': '', 'bo': '', 'cy': 'answers in reverse', 'di': 'always 0'}
    """
    return fit.contents.flags.copy()


def is_fault(flags: pd.Series) -> np.ndarray:
    """Which of `flag_workers`' reasons are more than a want of labels."""
    return np.asarray(~flags.isin(["", *UNDECIDED]))
