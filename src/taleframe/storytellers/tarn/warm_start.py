"""Starting the word vectors from a text encoder's, where there are too few stories to learn them from."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from taleframe.storytellers.tarn.network import Network

_READ_SPREAD, _WRITTEN_SPREAD = 0.5, 0.1  # of each number


@torch.no_grad()
def warm_start(network: Network, vectors: Tensor, first: int) -> None:
    """`vectors` has a row for each token from `first` on. Each table takes their main components."""
    centred = vectors - vectors.mean(0)
    components = centred @ torch.linalg.svd(centred, full_matrices=False).Vh.T
    for table, spread in ((network.embedding.weight, _READ_SPREAD), (network.output.weight, _WRITTEN_SPREAD)):
        kept = normalize(components[:, : table.shape[1]], dim=-1)
        table[first : first + len(kept), : kept.shape[1]] = kept * spread * kept.shape[1] ** 0.5
