"""Runs a module on another build of the core: `python -m tests.core.with_build FOLDER MODULE ARGUMENTS`."""

import runpy
import sys
from importlib.machinery import PathFinder


class OtherCore:
    """An import hook."""

    def __init__(self, folder):
        self.folder = folder

    def find_spec(self, name, path, target=None):
        return PathFinder.find_spec(name, [self.folder]) if name == "structured_output._core" else None


if __name__ == "__main__":
    _, folder, *sys.argv = sys.argv
    sys.meta_path.insert(0, OtherCore(folder))
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
