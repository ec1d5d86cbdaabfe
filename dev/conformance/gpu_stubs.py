"""Stubs for the GPU libraries that SGLang and LMCache import but that their caches never call."""

import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from typing import Any
from unittest.mock import MagicMock

_PACKAGES = {"sgl_kernel", "torchvision", "torchcodec", "decord", "gguf", "lmcache.lmcache_native"}


class _Stubs(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        top_level = name.split(".")[0]
        if name in _PACKAGES or top_level in _PACKAGES:
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec: ModuleSpec) -> Any:
        module = MagicMock(__spec__=spec, __path__=[], __name__=spec.name)
        module.TransferDirection.__members__ = {}  # LMCache lists this enum when it is imported
        return module

    def exec_module(self, module: Any) -> None:
        pass


def install() -> None:
    from transformers.utils import is_torchvision_available

    # Transformers caches this answer. Asking before the stubs exist keeps it from using them.
    is_torchvision_available()
    sys.meta_path.append(_Stubs())
