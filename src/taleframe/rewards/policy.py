"""The policy gradient, with the mean of an example's samples as its baseline."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from taleframe.metrics.base import Array


def advantages(rewards: Sequence[Array]) -> Array:
    """Return each reward minus that passage's mean over one example's samples: (samples, passages)."""
    gains: Array = np.array(rewards) - rewards[0]  # so that equal rewards give exactly 0, with no rounding
    gains -= gains.mean(0)
    return gains


def policy_loss(
    log_probs: Sequence[Sequence[Tensor]], gains: Sequence[Sequence[float]]
) -> tuple[Tensor, int]:
    """Return the sum over all passages of -advantage x log-probability, and the count of tokens."""
    tokens = [passage for story in log_probs for passage in story]
    joined = torch.cat(tokens)
    spread = np.repeat(np.concatenate(gains), [len(passage) for passage in tokens])
    return -(joined * joined.new_tensor(spread)).sum(), len(joined)
