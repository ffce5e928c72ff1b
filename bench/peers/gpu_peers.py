"""The peers on a GPU, by the names that --peers matches, and the calls of PyTorch's own back ends."""

from functools import partial

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from flash_peers import flash_attention_3, flash_attention_4, flash_mla
from flashinfer_peers import flashinfer, flashinfer_where_strong, xqa
from problem import Contender, Peer, Problem


def _pytorch(name: str, backend: SDPBackend, problem: Problem, unpage: bool = False) -> Contender | None:
    """PyTorch takes no page table, but with `unpage` it gets the same keys in dense tensors."""
    w = problem.workload
    decode = w.q_lens[0] == 1
    # is_causal aligns to the top left, which is the same only for a square.
    if w.causal and not decode and w.q_lens != w.kv_lens:
        return None
    if not w.uniform or w.mla or w.fp8 or w.sinks or w.softcap or w.window >= 0:
        return None
    if w.key_dim > 256 or (w.page and not unpage):
        return None
    arguments = []
    for inputs in problem.copies:
        # In decode, the heads of a group become query rows, so that each key is read once.
        q = (
            inputs.q.unflatten(1, (w.kv_heads, -1))
            if decode
            else problem.by_request(inputs.q).transpose(1, 2)
        )
        arguments.append((q, *(x.transpose(1, 2) for x in problem.dense_keys(inputs))))

    def run(copy: int) -> torch.Tensor:
        with sdpa_kernel(backend):
            out = torch.nn.functional.scaled_dot_product_attention(
                *arguments[copy],
                is_causal=w.causal and not decode,
                enable_gqa=not decode and w.heads != w.kv_heads,
            )
        return out if decode else out.transpose(1, 2)

    return Contender(f"{name} (unpaged)", run, apart="no page table") if w.page else Contender(name, run)


_cudnn = partial(_pytorch, "cuDNN", SDPBackend.CUDNN_ATTENTION)
_pytorch_flash = partial(_pytorch, "PyTorch flash", SDPBackend.FLASH_ATTENTION)

PEERS: dict[str, Peer] = {
    "fa3": flash_attention_3,
    "fa3-planned": partial(flash_attention_3, planned=True),
    "fa4": flash_attention_4,
    "flashmla": flash_mla,
    "flashinfer": flashinfer_where_strong,
    "xqa": xqa,
    "cudnn": _cudnn,
    "pytorch": _pytorch_flash,
}
THOROUGH_PEERS: dict[str, Peer] = {
    **PEERS,
    "flashinfer": flashinfer,
    "cudnn": partial(_cudnn, unpage=True),
    "pytorch": partial(_pytorch_flash, unpage=True),
}
