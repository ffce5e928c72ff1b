"""The peers on a GPU: PyTorch's back ends, and FlashAttention-3 and FlashInfer where they are installed."""

import functools
import importlib
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from problem import Contender, Peer, Problem
from workloads import MLA_LATENT, MLA_ROPE


@functools.cache
def _installed(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def _pytorch(name: str, backend: SDPBackend, problem: Problem) -> Contender | None:
    """PyTorch takes no page table, so a paged workload gives it the same keys in dense tensors."""
    w = problem.workload
    decode = w.q_lens[0] == 1
    # is_causal aligns to the top left, which is the same only for a square.
    if w.causal and not decode and w.q_lens != w.kv_lens:
        return None
    if not w.uniform or w.mla or w.fp8 or w.sinks or w.softcap or w.window >= 0:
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

    return Contender(name + (" (unpaged)" if w.page else ""), run)


def flash_attention_3(problem: Problem) -> Contender | None:
    w, fa3 = problem.workload, _installed("flash_attn_interface")
    if fa3 is None or w.fp8 or w.sinks or w.kv_layout != "nhd" or not (w.page or w.uniform):
        return None
    options = {
        "softmax_scale": w.scale,
        "causal": w.causal,
        "window_size": (w.window, -1),
        "softcap": w.softcap,
    }
    if w.page:
        options.update(cache_seqlens=problem.kv_lens, page_table=problem.block_table)
        options.update(cu_seqlens_q=problem.q_indptr, max_seqlen_q=max(w.q_lens))

    def run(copy: int) -> torch.Tensor:
        q, k, v = problem.copies[copy].q, problem.copies[copy].k, problem.copies[copy].v
        if w.mla:
            rope, latent = k[:, :, None, MLA_LATENT:], v[:, :, None]
            out = fa3.flash_attn_with_kvcache(
                q[..., MLA_LATENT:], rope, latent, qv=q[..., :MLA_LATENT], **options
            )
        elif w.page:
            out = fa3.flash_attn_with_kvcache(q, k, v, **options)
        else:
            out = fa3.flash_attn_func(*map(problem.by_request, (q, k, v)), **options)
        result: torch.Tensor = out[0] if isinstance(out, tuple) else out  # early releases add the LSE
        return result

    return Contender("FlashAttention-3", run)


def _flashinfer_mla(module: Any, problem: Problem, workspace: torch.Tensor) -> Contender:
    w = problem.workload
    wrapper = module.mla.BatchMLAPagedAttentionWrapper(workspace)
    tables = (problem.q_indptr, problem.kv_indptr, problem.kv_indices, problem.kv_lens)
    wrapper.plan(*tables, w.heads, MLA_LATENT, MLA_ROPE, w.page, w.causal, w.scale, w.dtype, w.cache_dtype)
    arguments = [
        (x.q[..., :MLA_LATENT], x.q[..., MLA_LATENT:], x.v, x.k[..., MLA_LATENT:]) for x in problem.copies
    ]
    return Contender("FlashInfer", lambda copy: wrapper.run(*arguments[copy]))


def flashinfer(problem: Problem) -> Contender | None:
    """Its plan, which layers share, is made once and is not timed."""
    w, module = problem.workload, _installed("flashinfer")
    if module is None or w.sinks or w.kv_layout == "blocked" or (w.fp8 and w.scales != "tensor"):
        return None
    workspace = torch.zeros(256 << 20, dtype=torch.uint8, device=problem.device)
    if w.mla:
        return None if w.fp8 or w.softcap or w.window >= 0 else _flashinfer_mla(module, problem, workspace)
    options = {"window_left": w.window, "logits_soft_cap": w.softcap, "sm_scale": w.scale}
    types = {"q_data_type": w.dtype, "kv_data_type": w.cache_dtype}
    heads, copies = (w.heads, w.kv_heads, w.key_dim), problem.copies
    if not w.page:
        wrapper = module.BatchPrefillWithRaggedKVCacheWrapper(workspace, "NHD")
        wrapper.plan(
            problem.q_indptr,
            problem.kv_indptr,
            *heads,
            head_dim_vo=w.value_dim,
            causal=w.causal,
            **options,
            **types,
        )
        return Contender(
            "FlashInfer", lambda copy: wrapper.run(copies[copy].q, copies[copy].k, copies[copy].v)
        )

    tables = (problem.kv_indptr, problem.kv_indices, problem.kv_last_page_len)
    if max(w.q_lens) == 1:
        wrapper = module.BatchDecodeWithPagedKVCacheWrapper(
            workspace, w.kv_layout.upper(), use_tensor_cores=True
        )
        wrapper.plan(*tables, *heads, w.page, **options, **types)
    else:
        wrapper = module.BatchPrefillWithPagedKVCacheWrapper(workspace, w.kv_layout.upper())
        wrapper.plan(problem.q_indptr, *tables, *heads, w.page, causal=w.causal, **options, **types)
    given = {"k_scale": problem.k_scale, "v_scale": problem.v_scale}
    scales = {name: float(scale) for name, scale in given.items() if scale is not None}
    return Contender(
        "FlashInfer", lambda copy: wrapper.run(copies[copy].q, (copies[copy].k, copies[copy].v), **scales)
    )


PEERS: dict[str, Peer] = {
    "cudnn": functools.partial(_pytorch, "cuDNN", SDPBackend.CUDNN_ATTENTION),
    "flash": functools.partial(_pytorch, "PyTorch flash", SDPBackend.FLASH_ATTENTION),
    "fa3": flash_attention_3,
    "flashinfer": flashinfer,
}
