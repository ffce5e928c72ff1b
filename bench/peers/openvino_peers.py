"""OpenVINO's CPU plug-in, on models of one operation whose inputs and result are PyTorch's memory."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

import torch

from installed import installed
from problem import Contender, Problem

PAGE = 32  # the only size that the plug-in takes
TYPE_NAMES = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32", torch.int32: "i32"}
# The inputs of PagedAttention after max_context_len, by type and rank. A zero or no elements turns each off.
UNUSED_INPUTS = {
    "score_aggregation_window": ("i32", 1),
    "rotated_block_indices": ("i32", 1),
    "rotation_deltas": ("i32", 1),
    "rotation_trig_lut": ("f32", 1),
    "xattention_threshold": ("f32", 1),
    "xattention_block_size": ("i32", 0),
    "xattention_stride": ("i32", 0),
    "sinks": ("f32", 4),
    "adaptive_rkv_start_size": ("i32", 0),
    "adaptive_rkv_evictable_sizes": ("i32", 1),
    "adaptive_rkv_diversity_block_set_indices": ("i32", 1),
    "adaptive_rkv_diversity_block_set_indices_begins": ("i32", 1),
    "token_type_ids": ("i32", 1),
    "qq_bias": ("u8", 1),
    "qq_bias_begins": ("i32", 1),
}


@functools.cache
def _openvino() -> Any:
    # Importing the model converter, which the package does if it can, sends usage statistics.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    return installed("openvino")


@functools.cache
def _core() -> Any:
    return _openvino().Core()


def version() -> str:
    """Empty if it is not installed."""
    return str(ov.__version__).partition("-")[0] if (ov := _openvino()) else ""


def _precision(problem: Problem) -> torch.dtype:
    has_bf16 = "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return torch.bfloat16 if has_bf16 and problem.workload.dtype != torch.float32 else torch.float32


def _type(dtype: torch.dtype) -> Any:
    return getattr(_openvino().Type, TYPE_NAMES[dtype])


def _parameter(x: torch.Tensor, open_axes: int = 0) -> Any:
    """The lengths of the first `open_axes` are not known at compile time."""
    return _openvino().opset13.parameter([-1] * open_axes + list(x.shape[open_axes:]), _type(x.dtype))


def _constant(type_name: str, rank: int, value: float = 0) -> Any:
    """A scalar, or a tensor without elements."""
    ov = _openvino()
    return ov.op.Constant(getattr(ov.Type, type_name), ov.Shape([0] * rank), [] if rank else [value])


def _shared(x: torch.Tensor) -> Any:
    ov = _openvino()
    assert x.is_contiguous()
    # NumPy has no bf16, so the memory passes through it as bytes.
    return ov.Tensor(x.view(torch.uint8).numpy(), ov.Shape(list(x.shape)), _type(x.dtype))


@contextlib.contextmanager
def _reason_first() -> Iterator[None]:
    """OpenVINO's errors end with the reason, and a failure is recorded by its first line."""
    try:
        yield
    except RuntimeError as error:
        raise RuntimeError(" ".join(reversed(str(error).strip().splitlines()))) from error


def _copies_an_input(compiled: Any) -> bool:
    """Whether some step has no operands but one input and constants, as a conversion has."""
    for step in compiled.get_runtime_model().get_ordered_ops():
        kinds = [x.get_node().get_rt_info()["layerType"].astype(str) for x in step.input_values()]
        if [kind for kind in kinds if kind != "Const"] == ["Input"]:
            return True
    return False


class Inference:
    """A compiled operation that is bound to its tensors, and keeps them alive."""

    @_reason_first()
    def __init__(
        self, node: Any, inputs: list[tuple[Any, torch.Tensor]], out: torch.Tensor, **settings: object
    ) -> None:
        self._inputs, self._out = inputs, out
        settings |= {
            "PERFORMANCE_HINT": "LATENCY",
            "NUM_STREAMS": "1",
            "INFERENCE_NUM_THREADS": torch.get_num_threads(),
            "ENABLE_HYPER_THREADING": True,  # or it uses no more threads than there are cores
            "ENABLE_CPU_PINNING": False,
            "INFERENCE_PRECISION_HINT": _type(out.dtype),
        }
        model = _openvino().Model([node.output(0)], [parameter for parameter, _ in inputs])
        compiled = _core().compile_model(model, "CPU", settings)
        threads = int(compiled.get_property("INFERENCE_NUM_THREADS"))
        self._remarks = "" if threads == torch.get_num_threads() else f" ({threads} threads)"
        if _copies_an_input(compiled):
            self._remarks += " (copies an input)"
        self._request = compiled.create_infer_request()
        for index, (_, x) in enumerate(inputs):
            self._request.set_input_tensor(index, _shared(x))
        self._request.set_output_tensor(0, _shared(out))
        self._request.infer(share_outputs=True)  # some shapes are refused only now

    def contender(self, form: str, result: torch.Tensor) -> Contender:
        """`result` is a view of the output. The name tells where the plug-in did not do as asked."""

        def run(_copy: int) -> torch.Tensor:
            self._request.infer(share_outputs=True)
            return result

        return Contender(f"OpenVINO {form} {TYPE_NAMES[self._out.dtype]}{self._remarks}", run)


def _takes(problem: Problem) -> bool:
    w = problem.workload
    is_plain = w.uniform and not (w.fp8 or w.sinks or w.softcap or w.window >= 0)
    return is_plain and (w.q_lens[0] == 1 or w.q_lens == w.kv_lens) and _openvino() is not None


def scaled_dot_product(fused: bool, problem: Problem) -> Contender | None:
    """The plug-in splits the operation up, and generates one kernel of the parts if they are to be `fused`.

    Otherwise it stores all the logits, which pays only in decode.
    """
    w, is_decode = problem.workload, problem.workload.q_lens[0] == 1
    if not _takes(problem) or not (fused or is_decode):
        return None
    inputs, ops, dtype = problem.copies[0], _openvino().opset13, _precision(problem)
    # The queries come scaled, because the operation would apply any scale but 1 to a copy of K.
    q = problem.by_request(inputs.q).float().transpose(1, 2) * w.scale
    k, v = (x.transpose(1, 2) for x in problem.dense_keys(inputs))
    if is_decode:  # the heads of a group become query rows, so that each key is read once
        q = q.reshape(w.batch, k.shape[1], -1, w.key_dim)
    else:  # it has no groups
        k, v = (x.repeat_interleave(w.heads // x.shape[1], 1) for x in (k, v))
    # The generated kernel wants K transposed. A transpose in the model cancels the one that it would run.
    tensors = [x.to(dtype).contiguous() for x in (q, k.mT if fused else k, v)]
    query, key, value = parameters = [_parameter(x) for x in tensors]
    if fused:
        key = ops.transpose(key, [0, 1, 3, 2])
    no_mask, scale = (_constant(TYPE_NAMES[dtype], 0, number) for number in (0, 1))
    node = ops.scaled_dot_product_attention(
        query, key, value, no_mask, scale, causal=w.causal and not is_decode
    )
    out = torch.full((*q.shape[:3], w.value_dim), torch.nan, dtype=dtype)
    settings = {} if fused else {"SNIPPETS_MODE": "DISABLE"}
    inference = Inference(node, list(zip(parameters, tensors, strict=True)), out, **settings)
    return inference.contender("SDPA" if fused else "SDPA unfused", out if is_decode else out.transpose(1, 2))


def _pages(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """[B, S, H, D] as [pages, H, PAGE, D], in order."""
    padded = torch.nn.functional.pad(x, (0, 0, 0, 0, 0, -x.shape[1] % PAGE))
    return padded.reshape(-1, PAGE, *x.shape[2:]).transpose(1, 2).to(dtype).contiguous()


def paged(problem: Problem) -> Contender | None:
    """PagedAttention, which OpenVINO serves models with. Its inputs change from release to release."""
    w = problem.workload
    if not _takes(problem) or (w.q_lens[0] > 1 and not w.causal):
        return None
    inputs, dtype, tokens, keys = problem.copies[0], _precision(problem), w.q_lens[0], w.kv_lens[0]
    # Under f32 arithmetic, f16 is the only cache of 16 bits that it reads.
    cache_dtype = torch.float16 if dtype == torch.float32 and w.cache_dtype.itemsize == 2 else dtype
    k, v = problem.dense_keys(inputs)
    new = [x[:, -tokens:].reshape(w.batch * tokens, -1) for x in (problem.by_request(inputs.q), k, v)]
    requests, pages = torch.arange(w.batch + 1, dtype=torch.int32), -(-keys // PAGE)
    tensors = [
        *(x.to(dtype).contiguous() for x in new),
        *(_pages(x, cache_dtype) for x in (k, v)),
        torch.full((w.batch,), keys - tokens, dtype=torch.int32),  # past_lens
        requests * tokens,  # subsequence_begins
        torch.arange(w.batch * pages, dtype=torch.int32),  # block_indices
        requests * pages,  # block_indices_begins
    ]
    parameters = [_parameter(x, open_axes=1) for x in tensors]
    for cache in parameters[3:5]:  # a type stated here would be converted in each call
        cache.set_element_type(_openvino().Type.dynamic)
        cache.validate_and_infer_types()
    constants = [
        _constant("f32", 0, w.scale),
        _constant("i32", 0),  # sliding_window
        _constant("f32", 1),  # alibi_slopes
        _constant("i32", 0, keys),  # max_context_len
        *(_constant(*kind) for kind in UNUSED_INPUTS.values()),
    ]
    node = _openvino().op._PagedAttentionExtension([x.output(0) for x in parameters + constants])
    for side, x in (("k", k), ("v", v)):
        node.get_rt_info()[f"num_{side}_heads"] = x.shape[2]
        node.get_rt_info()[f"{side}_head_size"] = x.shape[3]
    node.set_attribute("write_kv_cache", False)  # the cache has the new tokens already, as Halation's does
    out = torch.full((w.batch * tokens, w.heads * w.value_dim), torch.nan, dtype=dtype)
    bound = list(zip(parameters, tensors, strict=True))
    # The cache would have 8 bits by default.
    return Inference(node, bound, out, KV_CACHE_PRECISION=_type(cache_dtype)).contender("paged", out)
