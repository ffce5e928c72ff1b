"""FlashInfer and its XQA. Each compiles a kernel when it is first called, and keeps it on disk."""

from typing import Any

import torch

from installed import installed
from problem import Contender, Problem
from workloads import MLA_ROPE, Workload

NAME = "FlashInfer"
WORKSPACE_BYTES = 256 << 20
HEAD_DIMS = (64, 128, 256)


def _workspace(problem: Problem) -> torch.Tensor:
    return torch.zeros(WORKSPACE_BYTES, dtype=torch.uint8, device=problem.device)


def _scales(problem: Problem) -> dict[str, float]:
    given = {"k_scale": problem.k_scale, "v_scale": problem.v_scale}
    return {name: float(scale) for name, scale in given.items() if scale is not None}


def flashinfer_takes(w: Workload) -> bool:
    if w.fp8_queries or w.sinks or w.kv_layout == "blocked" or (w.fp8 and w.scales != "tensor"):
        return False
    if w.like_mla:
        return w.key_dim - w.value_dim in (0, MLA_ROPE) and not (w.fp8 or w.softcap or w.window >= 0)
    if not w.page and (w.key_dim, w.value_dim) == (192, 128):
        return True
    return not w.values_lie_in_keys and w.key_dim == w.value_dim and w.key_dim in HEAD_DIMS


def flashinfer_is_strong(w: Workload) -> bool:
    """The paged calls that engines use it for most. Each further kernel takes a minute to compile."""
    plain_decode = max(w.q_lens) == 1 and not w.fp8
    suits = w.like_mla or w.key_dim == 128 or (w.key_dim == 256 and plain_decode)
    return flashinfer_takes(w) and w.page > 0 and w.window < 0 and suits


def xqa_takes(w: Workload) -> bool:
    if (
        w.fp8_queries
        or w.values_lie_in_keys
        or w.softcap
        or w.window >= 0
        or (w.fp8 and w.scales != "tensor")
    ):
        return False
    heads_fit = w.key_dim == w.value_dim and w.key_dim in HEAD_DIMS
    return heads_fit and set(w.q_lens) == {1} and w.page in (16, 32, 64, 128) and w.kv_layout == "nhd"


def _mla(module: Any, problem: Problem) -> Contender:
    w, latent = problem.workload, problem.workload.value_dim
    wrapper = module.mla.BatchMLAPagedAttentionWrapper(_workspace(problem))
    tables = (problem.q_indptr, problem.kv_indptr, problem.kv_indices, problem.kv_lens)
    wrapper.plan(
        *tables, w.heads, latent, w.key_dim - latent, w.page, w.causal, w.scale, w.dtype, w.cache_dtype
    )
    arguments = [
        [part for rows in (x.q, problem.latent_rows(x)) for part in (rows[..., :latent], rows[..., latent:])]
        for x in problem.copies
    ]
    return Contender(NAME, lambda copy: wrapper.run(*arguments[copy]))


def flashinfer(problem: Problem) -> Contender | None:
    """Its plan, which layers share, is made once and is not timed."""
    w = problem.workload
    if not flashinfer_takes(w) or not (module := installed("flashinfer")):
        return None
    if w.like_mla:
        return _mla(module, problem)
    options = {"window_left": w.window, "logits_soft_cap": w.softcap, "sm_scale": w.scale}
    options.update(q_data_type=w.dtype, kv_data_type=w.cache_dtype)
    heads, copies, workspace = (w.heads, w.kv_heads, w.key_dim), problem.copies, _workspace(problem)
    if not w.page:
        wrapper = module.BatchPrefillWithRaggedKVCacheWrapper(workspace, "NHD")
        starts = (problem.q_indptr, problem.kv_indptr)
        wrapper.plan(*starts, *heads, head_dim_vo=w.value_dim, causal=w.causal, **options)
        return Contender(NAME, lambda copy: wrapper.run(copies[copy].q, copies[copy].k, copies[copy].v))

    tables, layout = (problem.kv_indptr, problem.kv_indices, problem.kv_last_page_len), w.kv_layout.upper()
    if max(w.q_lens) == 1:
        wrapper = module.BatchDecodeWithPagedKVCacheWrapper(workspace, layout, use_tensor_cores=True)
        wrapper.plan(*tables, *heads, w.page, **options)
    else:
        wrapper = module.BatchPrefillWithPagedKVCacheWrapper(workspace, layout)
        wrapper.plan(problem.q_indptr, *tables, *heads, w.page, causal=w.causal, **options)
    scales = _scales(problem)
    return Contender(
        NAME, lambda copy: wrapper.run(copies[copy].q, (copies[copy].k, copies[copy].v), **scales)
    )


def flashinfer_where_strong(problem: Problem) -> Contender | None:
    return flashinfer(problem) if flashinfer_is_strong(problem.workload) else None


def xqa(problem: Problem) -> Contender | None:
    w = problem.workload
    if not xqa_takes(w) or not (module := installed("flashinfer.decode")):
        return None
    scales = _scales(problem)
    options = {
        "workspace_buffer": _workspace(problem),
        "block_tables": problem.block_table,
        "seq_lens": problem.kv_lens,
        "max_seq_len": max(w.kv_lens),
        "bmm1_scale": w.scale * scales.get("k_scale", 1.0),
        "bmm2_scale": scales.get("v_scale", 1.0),
        "sinks": problem.sinks,
    }
    tensors = [(x.q, (x.k, x.v)) for x in problem.copies]
    return Contender("XQA", lambda copy: module.xqa_batch_decode_with_kv_cache(*tensors[copy], **options))
