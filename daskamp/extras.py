"""Imports of dependencies that are optional, or slow to load."""

import json
import sys
from importlib import import_module
from importlib.metadata import distribution
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from daskamp.errors import InputError


def install_hint(extra: str) -> str:
    """The command that adds an extra, from wherever this copy of daskamp came."""
    origin = json.loads(distribution("daskamp").read_text("direct_url.json") or "{}")
    return f"Run: pip install {_requirement(origin, extra)}"


def _requirement(origin: dict[str, Any], extra: str) -> str:
    """In the forms that the pip of Python 3.11 takes too."""
    if not origin:
        return f'"daskamp[{extra}]"'
    url = origin["url"]
    if origin.get("dir_info", {}).get("editable"):
        return f'-e "{url2pathname(urlsplit(url).path)}[{extra}]"'
    if source := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")
        url = f"{source['vcs']}+{url}@{source['commit_id']}"
    return f'"daskamp[{extra}] @ {url}"'


def is_instance(value: Any, module: str, kind: str) -> bool:
    """Without importing the module: if nobody has, the value cannot be one of its."""
    return isinstance(value, getattr(sys.modules.get(module), kind, ()))


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"This needs {module}. {install_hint(extra)}") from None
