"""Lets a module be imported without running the `__init__` of the packages around it."""

import importlib.util
import sys


def defer_package(name: str) -> None:
    """Its `__init__` runs only if somebody asks the package itself for a name."""
    if name in sys.modules or (spec := importlib.util.find_spec(name)) is None or (loader := spec.loader) is None:
        return
    package = importlib.util.module_from_spec(spec)

    def finish(attribute: str) -> object:
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = finish
    sys.modules.setdefault(name, package)
