"""Imports peers that may be missing."""

import functools
import importlib
import sys
from typing import Any


@functools.cache
def installed(module: str) -> Any:
    """The module, or None after saying once why not."""
    try:
        return importlib.import_module(module)
    except Exception as error:  # a broken installation can raise anything
        print(f"{module} is left out: {error}", file=sys.stderr, flush=True)
        return None
