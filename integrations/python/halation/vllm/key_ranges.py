"""Who sees whom, where `causal` and a window cannot say it: as one range of keys for each token."""

import torch
from torch import Tensor

_FAR = 1 << 29  # past any key


def key_ranges(
    tokens: int,
    q_indptr: Tensor,
    kv_lens: Tensor,
    causal: bool | Tensor,
    window: int | None,
    spans: Tensor | None,
    window_cuts_spans: bool,
) -> Tensor:
    """Returns `[tokens, 2]`, without reading a tensor on the host.

    Args:
        causal: for all requests, or `[B]` for each.
        window: a query sees keys that are fewer than so many positions away.
        spans: `[B, n, 2]`, the first and last positions of images, whose tokens all see each other.
        window_cuts_spans: the window still hides an image's earlier tokens, as in Gemma 4.
    """
    token = torch.arange(tokens, dtype=q_indptr.dtype, device=q_indptr.device)
    ends = q_indptr[1:]
    request = torch.searchsorted(ends, token, right=True).clamp(max=len(ends) - 1)
    position = kv_lens[request] - ends[request] + token

    reach = window or _FAR
    begin = position - reach + 1
    if isinstance(causal, Tensor):
        end = position + torch.where(causal[request].bool(), 1, reach)
    else:
        end = position + (1 if causal else reach)

    if spans is not None:
        first, last = spans[request].unbind(-1)
        is_outside = (position[:, None] < first) | (position[:, None] > last)
        end = torch.maximum(end, (last + 1).masked_fill(is_outside, 0).amax(-1))
        if not window_cuts_spans:
            begin = torch.minimum(begin, first.masked_fill(is_outside, _FAR).amin(-1))
    return torch.stack([begin.int(), end.int()], -1)
