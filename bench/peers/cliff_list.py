"""The changes to a plain call that could make it much slower, each beside that plain call."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from problem import Inputs, Problem

PREFILL = "batch=1,q=all,keys=4096,heads=32/8,page=16"
DECODE = "batch=32,keys=4096,heads=32/8,page=16"
MLA = "batch=32,keys=4096,heads=16,dim=mla,page=64"
CHUNK = "q=512,keys=4096,heads=32/8,page=16"
EMPTY_SLOTS = "q=512+511x0,keys=4096+511x0"
FEW_DECODES = "batch=8,keys=4096,heads=32/8,page=16"

Change = Callable[[Problem], None]


@dataclass(frozen=True)
class Cliff:
    title: str
    plain: str  # a workload
    fields: str = ""  # those that differ from the plain call's
    changes: tuple[Change, ...] = ()  # what fields cannot say
    shared_keys: int = 0  # if any, the plain call is two calls and a merge


def _alibi(problem: Problem) -> None:
    heads = problem.workload.heads
    problem.alibi_slopes = 2 ** (-8 / heads * torch.arange(1, heads + 1, device=problem.device))


def _causal_mask(problem: Problem) -> None:
    keys = max(problem.workload.kv_lens)
    problem.mask = torch.ones(keys, keys, dtype=torch.bool, device=problem.device).tril()


def _random_mask(problem: Problem) -> None:
    """No block of it is all shown or all hidden."""
    keys = max(problem.workload.kv_lens)
    problem.mask = torch.rand(keys, keys, device=problem.device) < 0.5


def _misalign(problem: Problem) -> None:
    def shifted(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.new_empty(tensor.numel() + 1)[1:].view(tensor.shape).copy_(tensor)

    w = problem.workload
    for number, inputs in enumerate(problem.copies):
        k = shifted(inputs.k)
        v = k[..., : w.value_dim] if w.values_lie_in_keys else shifted(inputs.v)
        problem.copies[number] = Inputs(shifted(inputs.q), k, v)


def _shift_logits(offset: float, problem: Problem) -> None:
    """The first channel of every query and key gives the offset."""
    key = 64.0
    for inputs in problem.copies:
        inputs.q[..., 0], inputs.k[..., 0] = offset / problem.workload.scale / key, key


def _raise_logits(rise: float, keys: int, problem: Problem) -> None:
    """By `rise` in every `keys` keys of the only request."""
    w, pages = problem.workload, problem.block_table[0].long()
    steps = torch.arange(len(pages) * w.page, device=problem.device).view(-1, w.page, 1) / keys
    for inputs in problem.copies:
        inputs.q[..., 0] = rise / w.scale
        inputs.k[..., 0][pages] = steps.to(inputs.k.dtype)


def _give_q_indptr(problem: Problem) -> None:
    problem.gives_q_indptr = True


def _add_spare_tokens(count: int, problem: Problem) -> None:
    _give_q_indptr(problem)
    for inputs in problem.copies:
        inputs.q = torch.cat([inputs.q, inputs.q.new_zeros(count, *inputs.q.shape[1:])])


def _withhold_max_q_len(problem: Problem) -> None:
    problem.max_q_len = 0


_spare_tokens = partial(_add_spare_tokens, 56)

CLIFFS = [
    *(Cliff(f"prefill from pages of {page}", PREFILL, f"page={page}") for page in (1, 8, 24)),
    Cliff("prefill with a soft cap", PREFILL, "softcap=50"),
    Cliff("prefill with ALiBi", PREFILL, changes=(_alibi,)),
    Cliff("prefill with a random mask", PREFILL, changes=(_random_mask,)),
    Cliff("prefill with a causal mask in place of causal", PREFILL, "causal=0", (_causal_mask,)),
    Cliff("prefill from an FP8 cache", PREFILL, "cache=e4m3fn"),
    Cliff("prefill from the blocked layout", PREFILL, "kv_layout=blocked"),
    Cliff("prefill of unaligned rows", PREFILL, changes=(_misalign,)),
    Cliff("decode of unaligned rows", DECODE, changes=(_misalign,)),
    Cliff("MLA of unaligned rows", MLA, changes=(_misalign,)),
    Cliff("prefill with logits near +400", PREFILL, changes=(partial(_shift_logits, 400),)),
    Cliff("prefill with logits near -400", PREFILL, changes=(partial(_shift_logits, -400),)),
    Cliff(
        "prefill with logits that rise by 20 in 128 keys", PREFILL, changes=(partial(_raise_logits, 20, 128),)
    ),
    Cliff("a chunk of 512 beside 511 empty slots", CHUNK, EMPTY_SLOTS),
    Cliff(
        "a chunk of 512 beside 511 empty slots, without max_q_len", CHUNK, EMPTY_SLOTS, (_withhold_max_q_len,)
    ),
    Cliff("8 decodes with 56 spare tokens", FEW_DECODES, changes=(_spare_tokens,)),
    Cliff(
        "8 decodes with 56 spare tokens, without max_q_len",
        FEW_DECODES,
        changes=(_spare_tokens, _withhold_max_q_len),
    ),
    Cliff(
        "32 requests of 8 tokens joined by a prompt of 512",
        "q=32x8,keys=32x4096,heads=32/8,page=16",
        "q=32x8+512,keys=32x4096+512",
    ),
    Cliff(
        "100,000 short requests with q_indptr and CSR",
        "batch=100000,keys=16,heads=8/1,page=16",
        "table=csr",
        (_give_q_indptr,),
    ),
    Cliff(
        "1,048,576 keys with batch_invariant", "batch=1,keys=1048576,heads=32/8,page=16", "batch_invariant=1"
    ),
    Cliff("llama-prefill-8k (P5) with chunk_invariant", "P5", "chunk_invariant=1"),
    Cliff("llama-decode-64x4k (D3) with chunk_invariant", "D3", "chunk_invariant=1"),
    Cliff(
        "128 requests that share their first 32,768 keys",
        "batch=128,keys=33280,heads=32/8,page=16",
        shared_keys=32768,
    ),
]
