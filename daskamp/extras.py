"""Imports of optional dependencies."""

from importlib import import_module
from typing import Any

from daskamp.errors import InputError


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"This needs {module}. In daskamp's folder, run: pip install '.[{extra}]'"
        ) from None
