"""Lets SGLang be imported without the packages whose wheels need a CUDA build of torch."""

import os
import sys
from importlib.machinery import ModuleSpec
from unittest.mock import MagicMock

import transformers

ABSENT = ("torchvision", "sgl_kernel", "sglang.srt.multimodal.exact_gpu_image_preprocess")


class StandIns:
    """An import hook. A text model on the `torch_native` backend calls nothing in these packages."""

    def find_spec(self, name, path, target=None):
        is_absent = any(f"{name}.".startswith(f"{package}.") for package in ABSENT)
        return ModuleSpec(name, self, is_package=True) if is_absent else None

    def create_module(self, spec):
        return MagicMock(name=spec.name, __path__=[], __spec__=spec)

    def exec_module(self, module):
        return None


def load_sglang():
    os.environ.update(SGLANG_HOST_IP="127.0.0.1", GLOO_SOCKET_IFNAME="lo")
    transformers.utils.is_torchvision_available()  # Its answer is cached, and must stay "no".
    sys.meta_path.insert(0, StandIns())
    from sglang.srt.plugins import load_plugins

    load_plugins()
