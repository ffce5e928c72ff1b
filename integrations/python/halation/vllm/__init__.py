"""The plug-in that vLLM finds by entry point. It adds `--attention-backend HALATION`; see docs/vllm.md."""

import logging
import re
from importlib.metadata import version
from typing import Any

NAME = "HALATION"
OLDEST, NEWEST = (0, 32), (0, 36)


def supports(release: str) -> bool:
    numbers = tuple(int(number) for number in re.findall(r"\d+", release)[:2])
    return OLDEST <= numbers <= NEWEST


def _named_backend() -> Any:
    """Our member of vLLM's enumeration of back ends, which this adds if it is not there."""
    from vllm.v1.attention.backends.registry import AttentionBackendEnum, register_backend

    if NAME not in AttentionBackendEnum.__members__:
        register_backend(NAME, "halation.vllm.backend.HalationBackend")
        # A process that vLLM spawns unpickles its configuration before it loads any plug-in.
        AttentionBackendEnum[NAME].__reduce_ex__ = lambda protocol: (_named_backend, ())
    return AttentionBackendEnum[NAME]


def _honour_the_choice_on_cpu(platform: Any) -> None:
    """vLLM's CPU platform takes its own back end whichever was chosen. This makes it take ours if it was."""
    choose_own = platform.get_attn_backend_cls

    def choose(selected_backend: Any, attn_selector_config: Any, **others: Any) -> Any:
        if selected_backend is None or selected_backend.name != NAME:
            return choose_own(selected_backend, attn_selector_config, **others)
        demands = attn_selector_config._asdict()
        if reasons := selected_backend.get_class().validate_configuration(device_capability=None, **demands):
            raise ValueError(f"The attention backend {NAME} cannot run this model: {', '.join(reasons)}")
        return selected_backend.get_path()

    platform.get_attn_backend_cls = staticmethod(choose)


def register() -> None:
    """vLLM calls this in each of its processes. Nothing changes for a user who chooses another back end."""
    import vllm

    # Its back ends' interface changes often, so in a release that was never tried, nothing of it is touched.
    if not supports(vllm.__version__):
        logging.getLogger("vllm.halation").warning(
            "Halation %s supports vLLM %d.%d to %d.%d, and this is %s. So there is no attention backend %s.",
            *(version("halation"), *OLDEST, *NEWEST, vllm.__version__, NAME),
        )
        return

    from vllm.platforms import current_platform

    _named_backend()
    if current_platform.is_cpu():
        _honour_the_choice_on_cpu(type(current_platform))
