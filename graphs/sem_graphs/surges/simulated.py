"""A simulated usage log. No figure in it was measured, and its customers do not exist."""

import numpy as np
import pandas as pd

from sem_graphs.surges.log import MAX_CELLS
from sem_tools.errors import InputError

REGIONS = ("east", "west")
FIRST_DAY = "2026-01-01"
BURST_RATE, LONGEST_LEAD, DAYS_TO_WIND_DOWN = 0.05, 6, 2
CPUS_PER_GPU, CPU_LEAD = 8, 0.3


def simulated_log(
    customers: int = 40,
    days: int = 60,
    seed: int = 0,
    precursor: bool = True,
    precursor_until: int | None = None,
) -> pd.DataFrame:
    """Daily readings of GPUs and vCPUs for each customer and region.

    For some days before a burst, vCPU use runs ahead while GPU use stays flat. It stays ahead for a
    few days after too, which announces nothing. With `precursor` off, or from day `precursor_until`,
    GPU use is exactly the same but vCPU use runs ahead on unrelated days. A longer log with the same
    seed continues a shorter one.

    Parameters
    ----------
    customers, days, seed : int
    precursor : bool
    precursor_until : int, optional

    Examples
    --------
    >>> simulated_log(customers=2, days=30)["day"].nunique()
    30
    """
    if not (seed >= 0 and 0 < days * len(REGIONS) * customers <= MAX_CELLS and days > 0):
        raise InputError(f"Give a seed of 0 or more, and sizes that make 1 to {MAX_CELLS:,} rows.")
    shape = (days, customers * len(REGIONS))
    sizes, real, unrelated, noise = (np.random.default_rng([seed, stream]) for stream in range(4))
    (bursting, ahead), (_, decoy) = _bursts(real, shape), _bursts(unrelated, shape)
    lasts = 0 if not precursor else days if precursor_until is None else precursor_until
    ahead[lasts:] = decoy[lasts:]
    height, gpu_noise, cpu_noise = noise.random((days, 3, shape[1])).swapaxes(0, 1)
    gpus = sizes.lognormal(4.5, 0.8, shape[1]) * (0.98 + 0.04 * gpu_noise)
    gpus *= 1 + bursting * (0.3 + 0.7 * height)
    cpus = CPUS_PER_GPU * gpus * (0.9 + 0.2 * cpu_noise) * (1 + CPU_LEAD * ahead)
    names = [f"simulated-{number:02}" for number in range(1, customers + 1)]
    index = pd.MultiIndex.from_product(
        [pd.date_range(FIRST_DAY, periods=days), names, REGIONS],
        names=["day", "customer", "region"],
    )
    readings = {"gpus": gpus.ravel().round(1), "vcpus": cpus.ravel().round(1)}
    return pd.DataFrame(readings, index=index).reset_index()


def _bursts(random: np.random.Generator, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """By day and series: whether GPU use bursts, and whether vCPU use is ahead of it.

    Bursts fall at random, so GPU use alone foretells nothing.
    """
    days, series = shape
    chance, length = random.random((days + LONGEST_LEAD, 2, series)).swapaxes(0, 1)
    bursting, ahead = chance < BURST_RATE, np.zeros(shape, dtype=bool)
    for day, place in np.argwhere(bursting):
        lead = 1 + int(length[day, place] * LONGEST_LEAD)
        ahead[max(0, day - lead) : day + DAYS_TO_WIND_DOWN + 1, place] = True
    return bursting[:days], ahead
