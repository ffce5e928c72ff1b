"""The peers for lists, ranges and masks: FlashMLA's sparse calls, and PyTorch's FlexAttention."""

from typing import Any

import torch
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from installed import installed
from problem import Contender, Peer, Problem
from workloads import MLA_LATENT, MLA_ROPE

FLASH_MLA_HEADS = 64  # it takes a multiple of this


def _flash_mla_656(module: Any, problem: Problem, slots: torch.Tensor) -> Contender:
    w, plan = problem.workload, module.get_mla_metadata()  # which the first call fills
    tensors = [(problem.by_request(x.q), x.rows.unsqueeze(2)) for x in problem.copies if x.rows is not None]
    options = {"softmax_scale": w.scale, "is_fp8_kvcache": True, "indices": problem.by_request(slots)}
    return Contender(
        "FlashMLA",
        lambda copy: module.flash_mla_with_kvcache(*tensors[copy], None, None, w.value_dim, *plan, **options)[
            0
        ],
    )


def flash_mla_sparse(problem: Problem) -> Contender | None:
    w, slots = problem.workload, problem.slot_lists
    if slots is None or not w.mla or (w.key_dim, w.value_dim) != (MLA_LATENT + MLA_ROPE, MLA_LATENT):
        return None
    if w.dtype != w.cache_dtype or w.heads % FLASH_MLA_HEADS or w.softcap or w.sinks:
        return None
    if not (module := installed("sgl_kernel.flash_mla")):
        return None
    if w.cache_format:
        return _flash_mla_656(module, problem, slots) if w.cache_format == "e4m3x128" and w.uniform else None
    tensors = [(x.q, x.k.view(-1, 1, w.key_dim), slots[:, None]) for x in problem.copies]
    return Contender("FlashMLA", lambda copy: module.flash_mla_sparse_fwd(*tensors[copy], w.scale)[0])


def flex(problem: Problem) -> Contender | None:
    """Its block mask is made once, and is not timed."""
    w = problem.workload
    if w.listed or w.page or not w.uniform or w.softcap or w.sinks:
        return None
    tokens, keys = w.q_lens[0], w.kv_lens[0]
    blocks = create_block_mask(
        lambda _request, _head, token, key: w.sees(token + keys - tokens, key),
        None,
        None,
        tokens,
        keys,
        device=str(problem.device),
    )
    tensors = [[problem.by_request(t).transpose(1, 2) for t in (x.q, x.k, x.v)] for x in problem.copies]
    attend = torch.compile(flex_attention, dynamic=False)

    def run(copy: int) -> torch.Tensor:
        q, k, v = tensors[copy]
        out = attend(q, k, v, block_mask=blocks, enable_gqa=w.heads != w.kv_heads)
        assert isinstance(out, torch.Tensor)
        return out.transpose(1, 2)

    return Contender("FlexAttention", run)


PEERS: dict[str, Peer] = {"flashmla": flash_mla_sparse, "flex": flex}
