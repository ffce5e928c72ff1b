"""Every test that takes `device` runs on the CPU, and on a GPU if PyTorch has one."""

from collections.abc import Iterator

import pytest
import torch


@pytest.fixture(params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request: pytest.FixtureRequest) -> Iterator[str]:
    """Also makes it the default device."""
    torch.manual_seed(0)
    torch.set_default_device(request.param)
    yield request.param
    torch.set_default_device(None)
