"""Reads bench/workloads.txt, and shapes from the command line in the same words."""

import itertools
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import torch

from formats import FORMATS

LIST = Path(__file__).parents[1] / "workloads.txt"
MLA_LATENT, MLA_ROPE = 512, 64
TYPES = {
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "f32": torch.float32,
    "e4m3fn": torch.float8_e4m3fn,
    "e4m3fnuz": torch.float8_e4m3fnuz,
    "e5m2": torch.float8_e5m2,
}


@dataclass(frozen=True)
class Workload:
    name: str
    description: str
    q_lens: list[int]
    kv_lens: list[int]
    heads: int
    kv_heads: int
    key_dim: int
    value_dim: int
    mla: bool
    rope_dim: int  # MLA: the channels of key_dim that follow the latent
    v_in_k: bool  # V is a view of K's first channels
    page: int  # 0: dense or ragged keys
    csr: bool
    dtype: torch.dtype
    cache_dtype: torch.dtype
    cache_format: (
        str  # a key of FORMATS, if it is packed or has block scales; cache_dtype is then for its numbers
    )
    scales: str
    kv_layout: str
    causal: bool
    window: int
    softcap: float
    sinks: bool
    batch_invariant: bool
    chunk_invariant: bool
    chunk: int  # a token sees only its own chunk of this many keys
    first_keys: int  # and besides its window, the first few
    mask: torch.dtype | None  # if there is one, it says all that, and causality too
    listed: int  # the keys in each token's list
    by_slot: bool
    top_k: int  # if not 0, the work is to select so many keys
    title: str = ""  # what a listed workload serves

    @property
    def batch(self) -> int:
        return len(self.kv_lens)

    @property
    def uniform(self) -> bool:
        return len(set(self.q_lens)) == len(set(self.kv_lens)) == 1

    @property
    def fp8(self) -> bool:
        return self.cache_dtype.itemsize == 1

    @property
    def fp8_queries(self) -> bool:
        return self.dtype.itemsize == 1

    @property
    def result_dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.fp8_queries else self.dtype

    @property
    def latent_dim(self) -> int:
        return self.key_dim - self.rope_dim

    @property
    def rope_is_value(self) -> bool:
        return self.mla and self.value_dim > self.latent_dim

    @property
    def values_lie_in_keys(self) -> bool:
        return self.mla or self.v_in_k

    @property
    def like_mla(self) -> bool:
        """One paged row for each token, which starts with the value: what the peers' MLA calls take."""
        return self.values_lie_in_keys and self.kv_heads == 1 and self.page > 0 and self.kv_layout == "nhd"

    @property
    def scale(self) -> float:
        return float((192 if self.mla else self.key_dim) ** -0.5)  # DeepSeek's, for MLA

    @property
    def sparse(self) -> bool:
        return bool(self.chunk or self.mask or self.listed or self.top_k)

    def sees(self, position: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
        seen = key <= position if self.causal else key >= 0 * position
        if self.window >= 0:
            seen = seen & ((position - key <= self.window) | (key < self.first_keys))
        return seen & (key // self.chunk == position // self.chunk) if self.chunk else seen

    def first_in_window(self, position: int) -> int:
        """Within its chunk too."""
        start = position // self.chunk * self.chunk if self.chunk else 0
        return max(0, start, 0 if self.window < 0 else position - self.window)

    def first_needed_key(self, request: int) -> int:
        """The pages before this key's may be given back."""
        return 0 if self.sparse else self.first_in_window(self.kv_lens[request] - self.q_lens[request])

    def _visible_keys(self, tokens: int, keys: int) -> int:
        seen = min(keys, keys - self.first_in_window(keys - tokens) + self.first_keys)
        return min(seen, tokens * self.listed) if self.listed else seen

    @cached_property
    def cache_bytes(self) -> int:
        """Of the visible keys and values, and their scales, read once."""
        keys = sum(map(self._visible_keys, self.q_lens, self.kv_lens))
        row = (self.key_dim + (0 if self.values_lie_in_keys else self.value_dim)) * self.cache_dtype.itemsize
        if stored := FORMATS.get(self.cache_format):
            row = stored.row_bytes(self.latent_dim) + (
                2 * self.rope_dim if self.mla else stored.row_bytes(self.value_dim)
            )
        scales = (4 if self.values_lie_in_keys else 8) if self.fp8 and self.scales == "token" else 0
        return keys * self.kv_heads * (row + scales)

    @cached_property
    def flops(self) -> float:
        """Half of the diagonal counts, which gives the customary S^2 / 2 for causal prefill."""
        pairs = 0.0
        for tokens, keys in zip(self.q_lens, self.kv_lens, strict=True):
            for position in range(keys - tokens, keys):
                first = max(self.first_in_window(position) - self.first_keys, 0)
                last = min((position // self.chunk + 1) * self.chunk, keys) if self.chunk else keys
                pairs += min(max((position + 0.5 if self.causal else last) - first, 0), self.listed or keys)
        return 2 * pairs * self.heads * (self.key_dim + self.value_dim)


def _lengths(text: str) -> list[int]:
    terms = (term.rpartition("x") for term in text.split("+"))
    return [int(length) for count, _, length in terms for _ in range(int(count or 1))]


def _pair(text: str) -> tuple[int, int]:
    parts = text.split("/")
    return int(parts[0]), int(parts[-1])


def _choice(fields: dict[str, str], name: str, *allowed: str) -> str:
    """The first of `allowed` is the default."""
    value = fields.pop(name, allowed[0])
    if value not in allowed:
        raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(dict.fromkeys(allowed))}")
    return value


def _switch(fields: dict[str, str], name: str, default: str = "0") -> bool:
    return _choice(fields, name, default, "0", "1", "false", "true") in ("1", "true")


def _widths(fields: dict[str, str]) -> tuple[int, int, int | None]:
    """Of K, of V, and of the rope, which only MLA has."""
    dim = fields.pop("dim", "128")
    latent, plus, rope = (f"{MLA_LATENT}+{MLA_ROPE}" if dim == "mla" else dim).partition("+")
    rope_is_value = _switch(fields, "rope_is_value")
    if rope_is_value and not (plus and int(rope)):
        raise ValueError("rope_is_value needs MLA with a rope, such as dim=448+64")
    if not plus:
        return *_pair(dim), None
    key_dim = int(latent) + int(rope)
    return key_dim, key_dim if rope_is_value else int(latent), int(rope)


def _interpret(name: str, title: str, fields: dict[str, str]) -> Workload:
    description = ",".join(f"{field}={value}" for field, value in fields.items())
    keys, q = _lengths(fields.pop("keys", "4096")), fields.pop("q", "1")
    queries = keys if q == "all" else _lengths(q)
    batch = int(fields.pop("batch", max(len(keys), len(queries))))
    queries, keys = (lengths * batch if len(lengths) == 1 else lengths for lengths in (queries, keys))
    if not len(queries) == len(keys) == batch:
        raise ValueError("batch, q and keys must agree on the number of requests")
    heads, kv_heads = _pair(fields.pop("heads", "32/8"))
    key_dim, value_dim, rope_dim = _widths(fields)
    mla = rope_dim is not None
    page, dtype = int(fields.pop("page", int(mla))), _choice(fields, "type", *TYPES)
    top_k, cache = int(fields.pop("top_k", 0)), _choice(fields, "cache", dtype, *TYPES, *FORMATS)
    workload = Workload(
        name=name,
        title=title,
        description=description,
        q_lens=queries,
        kv_lens=keys,
        heads=heads,
        kv_heads=1 if mla else kv_heads,
        key_dim=key_dim,
        value_dim=0 if top_k else value_dim,
        mla=mla,
        rope_dim=rope_dim or 0,
        v_in_k=_switch(fields, "v_in_k"),
        page=page,
        csr=_choice(fields, "table", "csr" if page == 1 else "block", "block", "csr") == "csr",
        dtype=TYPES[dtype],
        cache_dtype=TYPES.get(cache, torch.bfloat16),
        cache_format=cache if cache in FORMATS else "",
        scales=_choice(fields, "scales", "tensor", "head", "token"),
        kv_layout=_choice(fields, "kv_layout", "nhd", "hnd", "blocked"),
        causal=_switch(fields, "causal", "1"),
        window=int(fields.pop("window", -1)),
        softcap=float(fields.pop("softcap", 0)),
        sinks=_switch(fields, "sinks"),
        batch_invariant=_switch(fields, "batch_invariant"),
        chunk_invariant=_switch(fields, "chunk_invariant"),
        chunk=int(fields.pop("chunk", 0)),
        first_keys=int(fields.pop("first", 0)),
        mask={"bool": torch.bool, **TYPES}.get(_choice(fields, "mask", "none", "bool", "bf16", "f16", "f32")),
        listed=int(fields.pop("listed", 0)),
        by_slot=_switch(fields, "by_slot"),
        top_k=top_k,
    )
    if fields:
        raise ValueError(f"a workload has no field {next(iter(fields))!r}")
    if workload.v_in_k and (mla or value_dim > key_dim or workload.kv_layout == "blocked"):
        raise ValueError("v_in_k needs a K at least as wide as V, such as dim=576/512, in nhd or hnd")
    if workload.cache_format and (not page or workload.v_in_k or workload.kv_layout == "blocked"):
        raise ValueError(f"cache={cache} needs page, in nhd or hnd, and no v_in_k")
    if workload.first_keys and (not workload.mask or workload.chunk):
        raise ValueError("first needs a mask, and no chunk")
    if workload.mask and not workload.uniform:
        raise ValueError("mask needs requests of one length")
    if workload.by_slot and not (workload.listed and page):
        raise ValueError("by_slot needs listed and page")
    if top_k and (not page or mla or workload.mask or workload.listed):
        raise ValueError("top_k needs page, and goes with no mask, list or MLA")
    return workload


def _fields(words: list[str]) -> dict[str, list[str]]:
    fields: dict[str, list[str]] = {}
    for word in words:
        field, _, values = word.lower().partition("=")
        if field in fields:
            raise ValueError(f"{field!r} is given twice; to try several values, join them with ':'")
        fields[field] = values.split(":")
        if "" in fields[field]:
            raise ValueError(f"{word!r} is neither a listed workload nor FIELD=VALUE:VALUE...")
    return fields


class Listing(NamedTuple):
    title: str
    fields: list[str]


def listed(path: Path = LIST) -> dict[str, Listing]:
    """By code. A line has a code, a title if it likes, and fields."""
    listings = {}
    for line in path.read_text().splitlines():
        if words := line.partition("#")[0].split():
            code, *rest = words
            title = rest.pop(0) if rest and "=" not in rest[0] else ""
            listings[code] = Listing(title, rest)
    return listings


def parse(specification: str) -> list[Workload]:
    """The first word may be a listed code or title. `batch=1:8:64` gives one workload for each value."""
    words, name, start = specification.replace(",", " ").split(), "custom", Listing("", [])
    for code, listing in listed().items():
        if words and words[0].lower() in (code.lower(), listing.title):
            words.pop(0)
            # After a change, the title may no longer be true.
            name, start = (f"{code}+", listing._replace(title="")) if words else (code, listing)
            break
    fields = _fields(start.fields) | _fields(words)
    return [
        _interpret(name, start.title, dict(zip(fields, values, strict=True)))
        for values in itertools.product(*fields.values())
    ]


def _matching(pattern: str) -> list[str]:
    return [
        code for code, (title, _) in listed().items() if re.search(pattern, code) or re.search(pattern, title)
    ]


def select(words: list[str]) -> list[Workload]:
    """Each word is a shape, or a pattern for the codes or titles of listed workloads."""
    chosen = []
    for word in words:
        specifications = [word] if "=" in word else _matching(word)
        if not specifications:
            raise ValueError(f"no workload matches {word!r}")
        chosen += [workload for specification in specifications for workload in parse(specification)]
    return chosen
