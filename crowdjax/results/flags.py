"""What is the matter with a worker, in words."""

import numpy as np
import pandas as pd

from crowdjax.core.skill import FALSE_FLAGS
from crowdjax.core.standing import UNDECIDED
from crowdjax.errors import DataError
from crowdjax.results.estimates.table import check_share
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


def screen_workers(
    fit: Fit, standard: float | None = None, *, false_flags: float = FALSE_FLAGS
) -> pd.DataFrame:
    """Each worker's probability of being below a standard, and who can safely be acted on.

    Workers are judged against gold and each other, in the same way under every model. The crowd's
    own spread of skill is the prior, so a few unlucky labels flag nobody.

    Args:
        fit: what `crowdjax.fit` returned.
        standard: for classes an accuracy, and for numbers or levels a rank correlation with the
            other workers. By default it is 60% of the way from guessing to the median worker.
        false_flags: the largest expected share of the flagged who do meet the standard.

    Returns:
        By worker: `n_labels`, their estimated `accuracy` or `correlation`, `p_below`, and whether
        they are `flagged`.
    """
    if not isinstance(fit, Fit):
        raise DataError(f"Expected what cj.fit returns, not {type(fit).__name__}.")
    check_share("false_flags", false_flags)
    if standard is not None:
        check_share("standard", standard)
    skill, data = fit.contents.skill, fit.data
    columns = {"n_labels": np.bincount(data.worker, minlength=data.n_workers)}
    columns[skill.name] = skill.estimate
    columns |= {"p_below": skill.p_below(standard), "flagged": skill.flagged(standard, false_flags)}
    return pd.DataFrame(columns, data.workers)


def is_fault(flags: pd.Series) -> np.ndarray:
    """Which of `flag_workers`' reasons are more than a want of labels."""
    return np.asarray(~flags.isin(["", *UNDECIDED]))
