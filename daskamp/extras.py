"""Imports of optional dependencies."""

import json
from importlib import import_module
from importlib.metadata import distribution
from typing import Any

from daskamp.errors import InputError


def install_hint(extra: str) -> str:
    """The command that adds an extra, from wherever this copy of daskamp came."""
    origin = json.loads(distribution("daskamp").read_text("direct_url.json") or "{}")
    if not origin:
        return f'Run: pip install "daskamp[{extra}]"'
    system = origin.get("vcs_info", {}).get("vcs")
    url = f"{system}+{origin['url']}" if system else origin["url"]
    editable = "-e " * origin.get("dir_info", {}).get("editable", False)
    return f'Run: pip install {editable}"daskamp[{extra}] @ {url}"'


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"This needs {module}. {install_hint(extra)}") from None
