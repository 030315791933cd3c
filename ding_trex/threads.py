"""The size of torch's intra-op thread pool."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch


@contextmanager
def limit_threads(observation_shape: Sequence[int]) -> Iterator[None]:
    """Run the block with one torch thread, unless the observations are images.

    A second thread does not speed up small networks, and slows them down when other runs share the cores.

    Args:
        observation_shape: The shape of one observation. Three or more axes mean an image.
    """
    previous_count = torch.get_num_threads()
    torch.set_num_threads(previous_count if len(observation_shape) >= 3 else 1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
