"""Halation's C ABI through ctypes, on PyTorch tensors. The structs mirror halation/halation.h."""

import ctypes
from ctypes import byref, c_char, c_char_p, c_float, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, TypeVar

import torch

DEFAULT_LIBRARY = Path(__file__).resolve().parents[2] / "build/lib/libhalation.so"

DTYPES = {
    torch.bfloat16: 1,
    torch.float16: 2,
    torch.float32: 3,
    torch.float8_e4m3fn: 4,
    torch.float8_e4m3fnuz: 5,
    torch.float8_e5m2: 6,
    torch.int32: 7,
    torch.int64: 8,
    torch.bool: 9,
    torch.uint8: 10,
    torch.float8_e8m0fnu: 11,
}
LAYOUTS = {"bhsd": 0, "bshd": 1}
KV_LAYOUTS = {"nhd": 0, "hnd": 1, "blocked": 2}
CPU, CUDA, HIP = range(3)


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Tensor(ctypes.Structure):
    _fields_ = (("data", c_void_p), *_fields(c_int32, "dtype rank"), *_fields(c_int64 * 5, "shape strides"))


class Context(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *_fields(c_int32, "device_type device_index"),
        *_fields(c_void_p, "stream workspace"),
        ("workspace_bytes", c_size_t),
        *_fields(c_void_p, "parallel_for pool"),
        *_fields(c_int32, "threads reserved"),
        ("kernel", c_char_p),
    )


class DeviceInfo(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("name", c_char * 128),
        ("architecture", c_char * 32),
        *_fields(c_int32, "processors reserved"),
    )


class AttentionArgs(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *_fields(Tensor, "q q_nope q_pe q_indptr q_positions k v k_cache v_cache ckv_cache kpe_cache"),
        *_fields(Tensor, "k_scale v_scale block_table kv_lens kv_indptr kv_indices kv_last_page_len"),
        *_fields(Tensor, "sinks alibi_slopes mask out lse"),
        ("scale", c_float),
        ("has_scale", c_int32),
        ("softcap", c_float),
        *_fields(c_int32, "causal window_left window_right layout kv_layout lse_base batch_invariant"),
        ("variant", c_char_p),
        ("variant_tensors", c_void_p),
        ("variant_tensor_count", c_size_t),
        *_fields(c_int32, "rope_is_value chunk_invariant max_q_len key_run"),
        *_fields(Tensor, "key_ranges key_lists key_list_lens k_block_scale v_block_scale q_scale"),
        *_fields(c_int32, "k_format v_format"),
    )


class SelectArgs(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *_fields(Tensor, "q index_weights q_indptr q_positions k k_cache k_scale"),
        *_fields(Tensor, "block_table kv_lens kv_indptr kv_indices kv_last_page_len key_ranges key_lists"),
        *_fields(c_int32, "top_k causal window_left window_right kv_layout reserved"),
    )


class MergeArgs(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *_fields(Tensor, "outs lses out lse"),
        *_fields(c_int32, "lse_base reserved"),
        *_fields(Tensor, "other_out other_lse"),
    )


class AppendArgs(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *_fields(Tensor, "k v k_cache v_cache ckv kpe ckv_cache kpe_cache slots k_scale v_scale"),
        *_fields(c_int32, "kv_layout compute_scales"),
        *_fields(Tensor, "k_block_scale v_block_scale"),
        *_fields(c_int32, "k_format v_format"),
    )


class Choice(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("kernel", c_char * 256), ("reason", c_char * 512))


Struct = TypeVar("Struct", bound=ctypes.Structure)
_C_NAMES: dict[type, str] = {
    Context: "context",
    DeviceInfo: "device_info",
    AttentionArgs: "attention_args",
    SelectArgs: "select_args",
    MergeArgs: "merge_args",
    AppendArgs: "append_args",
    Choice: "choice",
}


class HalationError(RuntimeError):
    pass


def view(tensor: torch.Tensor) -> Tensor:
    """Describes a tensor where it lies. The caller keeps it alive."""
    result = Tensor(tensor.data_ptr(), DTYPES[tensor.dtype], tensor.dim())
    result.shape[: tensor.dim()] = list(tensor.shape)
    result.strides[: tensor.dim()] = list(tensor.stride())
    return result


class Halation:
    """The library, on one device. GPU calls go to PyTorch's current stream."""

    def __init__(self, device: torch.device, path: Path = DEFAULT_LIBRARY, threads: int = 0) -> None:
        self.device, self.path, self.threads = device, path, threads
        self._library = ctypes.CDLL(str(path.resolve()))
        self._library.halation_last_error.restype = c_char_p
        self._library.halation_kernel_name.restype = c_char_p
        self.info = self.make(DeviceInfo)
        self.invoke("initialize", self.context())
        self.invoke("describe_device", self.context(), self.info)
        if device.type == "cpu":
            self.threads = threads or self.info.processors

    def make(self, kind: type[Struct], **values: object) -> Struct:
        """A struct with the library's defaults, and then `values`."""
        struct = kind()
        self._library[f"halation_{_C_NAMES[kind]}_init_sized"](byref(struct), c_size_t(ctypes.sizeof(kind)))
        for name, value in values.items():
            if not hasattr(kind, name):
                raise TypeError(f"{kind.__name__} has no field {name}")
            setattr(struct, name, view(value) if isinstance(value, torch.Tensor) else value)
        return struct

    def invoke(self, function: str, *arguments: Any) -> None:
        if getattr(self._library, f"halation_{function}")(*map(byref, arguments)) != 0:
            raise HalationError(self._library.halation_last_error().decode(errors="replace"))

    def context(self, kernel: str | None = None) -> Context:
        context = self.make(Context, threads=self.threads, kernel=kernel.encode() if kernel else None)
        if self.device.type != "cpu":
            context.device_type = HIP if torch.version.hip else CUDA
            context.device_index = self.device.index or 0
            context.stream = torch.cuda.current_stream(self.device).cuda_stream
        return context

    def kernel_names(self) -> list[str]:
        names: list[str] = []
        context = self.context()
        while name := self._library.halation_kernel_name(byref(context), len(names)):
            names.append(name.decode())
        return names

    def merge_states(self, **arguments: object) -> None:
        self.invoke("merge_states", self.make(MergeArgs, **arguments), self.context())

    def append_kv(self, **arguments: object) -> None:
        self.invoke("append_kv", self.make(AppendArgs, **arguments), self.context())


class Attention:
    """One call, ready to be made many times. The tensors given choose the operation, which may be selection.

    It goes to the stream that was current when it was made.
    """

    def __init__(self, library: Halation, kernel: str | None = None, **arguments: object) -> None:
        self._library, self._tensors = library, arguments
        self._selects = "index_weights" in arguments
        self._args = (
            library.make(SelectArgs, **arguments)
            if self._selects
            else library.make(AttentionArgs, has_scale="scale" in arguments, **arguments)
        )
        self._context = library.context(kernel)
        paged = "paged_attention" if "k_cache" in arguments else "flash_attention"
        self._function = (
            "select_keys" if self._selects else "mla_decode" if "ckv_cache" in arguments else paged
        )
        size = c_size_t()
        library.invoke(
            "select_workspace" if self._selects else "attention_workspace", self._args, self._context, size
        )
        self.workspace_bytes = size.value
        self._workspace: torch.Tensor | None = None

    def use_workspace(self, workspace: torch.Tensor | None = None) -> torch.Tensor:
        """Takes a workspace that calls on one stream can share, or allocates one."""
        if workspace is None:
            workspace = torch.empty(self.workspace_bytes, dtype=torch.uint8, device=self._library.device)
        self._workspace = workspace
        self._context.workspace, self._context.workspace_bytes = workspace.data_ptr(), workspace.nbytes
        return workspace

    def kernel(self) -> str:
        if self._selects:
            return self._function
        choice = self._library.make(Choice)
        self._library.invoke("attention_explain", self._args, self._context, choice)
        return str(choice.kernel.decode())

    def __call__(self) -> None:
        if self._workspace is None:
            self.use_workspace()
        self._library.invoke(self._function, self._args, self._context)
