"""Statistics with their uncertainties, from resampling whole events."""

import numpy as np

RESAMPLES = 200


def measured(statistic, *columns, digits=1):
    """`statistic(*columns)` as text. All columns are resampled alike, so a difference gets its paired uncertainty."""
    rng, n_events = np.random.default_rng(0), len(columns[0])
    resampled = (rng.integers(n_events, size=n_events) for _ in range(RESAMPLES))
    spread = np.std([statistic(*(column[rows] for column in columns)) for rows in resampled])
    return f"{statistic(*columns):.{digits}f} ± {spread:.{digits}f}"


def compared(statistic, ours, theirs, digits=1):
    """Ours, theirs, and ours less theirs."""
    each = [measured(statistic, column, digits=digits) for column in (ours, theirs)]
    return [*each, measured(lambda a, b: statistic(a) - statistic(b), ours, theirs, digits=digits)]


def percent(flags):
    return 100 * np.mean(flags)


def central_range(residuals):
    """q84 - q16."""
    low, high = np.quantile(residuals, [0.16, 0.84])
    return high - low
