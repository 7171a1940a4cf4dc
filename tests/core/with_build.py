"""Runs a module on another build of the core: `python -m tests.core.with_build FOLDER MODULE ARGUMENTS`.

The package's own `__init__` runs only once a public name is asked for, since it imports torch.
"""

import runpy
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec


def use_build(folder):
    package_spec = find_spec("structured_output")
    package = sys.modules["structured_output"] = module_from_spec(package_spec)
    core_spec = PathFinder.find_spec("structured_output._core", [folder])
    package._core = sys.modules["structured_output._core"] = module_from_spec(core_spec)
    core_spec.loader.exec_module(package._core)

    def finish_import(name):
        if not name[0].isupper():
            raise AttributeError(name)
        del package.__getattr__
        package_spec.loader.exec_module(package)
        return getattr(package, name)

    package.__getattr__ = finish_import


if __name__ == "__main__":
    _, folder, *sys.argv = sys.argv
    use_build(folder)
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
