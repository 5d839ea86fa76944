"""A trained model: what its file carries, and predicting with it.

`gbdtlaunch.models()` is also the verb that lists named models. Python binds that name to this
package once it is imported, so calling the package calls the verb.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    def __call__(self, **options: Any) -> Any:
        return import_module("..api.promoting", __name__).models(**options)


sys.modules[__name__].__class__ = _CallablePackage
