"""The code that a search needs and AWS's image lacks: this machine's Optuna.

These packages are pure Python, so the hosts import them from a zip file. Optuna's database
backends need further packages, but a search never loads them.
"""

from ...common.bundle import Bundle

_PACKAGES = ("optuna", "colorlog", "packaging", "tqdm")


def search_libraries() -> bytes:
    libraries = Bundle({})
    for name in _PACKAGES:
        libraries |= Bundle.of_package(name)
    return libraries.zip()
