"""Turns a live function into source code, together with the values that it refers to."""

import ast
import builtins
import dis
import inspect
import math
import site
import sys
import sysconfig
import textwrap
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ....common.errors import Refused
from ....runtime.functions.source import Excerpt, Function

_IN_A_FILE = "Put it in a file, and give 'FILE.py:NAME'."
_MOST_CHARACTERS = 100_000  # of one value's source
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_UFUNC_MODULES = ("numpy", "scipy.special")  # a ufunc does not say which module it is from
# The instructions that an edit changes, and that do not depend on how the source was compiled.
_TELLING = ("LOAD_CONST", "LOAD_SMALL_INT", "BINARY_OP", "COMPARE_OP", "UNARY_NEGATIVE")


def capture(function: Any, place: str) -> Function:
    if not isinstance(function, FunctionType) or _is_from_library(function):
        what = getattr(function, "__name__", type(function).__name__)
        cause = f"only a function that you wrote with def can be sent as source, and not {what}"
        raise Refused(cause, place, "Define a function that calls it.")
    module = _Module(place)
    name = module.define(function)
    bindings = Excerpt(f"<what {name} refers to>", 1, "\n".join(sorted(module.statements)))
    aliases = Excerpt(f"<what {name} calls>", 1, "\n".join(module.aliases))
    return Function(name, [bindings, *module.definitions.values(), aliases])


class _Module:
    """The source of a module that defines a function, and each name that it uses."""

    def __init__(self, place: str) -> None:
        self._place = place
        self._values: dict[str, Any] = {}
        self.statements: list[str] = []
        self.definitions: dict[FunctionType, Excerpt] = {}
        self.aliases: list[str] = []  # for functions that are used under another name

    def define(self, function: FunctionType) -> str:
        name = function.__code__.co_name
        if function not in self.definitions:
            self.definitions[function], node = self._source_of(function)
            self._reserve(name, function, name)
            for used, value in (*self._defaults(function, node), *self._references(function)):
                self._bind(used, value, name)
        return name

    def _reserve(self, name: str, value: Any, user: str) -> bool:
        """Return whether the name is new. Functions from several scopes share this one module."""
        if name not in self._values:
            self._values[name] = value
            return True
        known = self._values[name]
        if known is not value and (_literal(known) or ...) != _literal(value):
            cause = f"{user} and a function that it is sent with mean different things by {name}"
            raise Refused(cause, self._place, "Rename one of them.")
        return False

    def _bind(self, name: str, value: Any, user: str) -> None:
        if not self._reserve(name, value, user):
            return
        if isinstance(value, FunctionType) and not _is_from_library(value):
            if (defined := self.define(value)) != name:
                self.aliases.append(f"{name} = {defined}")
        elif isinstance(value, ModuleType):
            self.statements.append(f"import {value.__name__} as {name}")
        elif (literal := _literal(value)) and len(literal) <= _MOST_CHARACTERS:
            self.statements.append(f"{name} = {literal}")
        elif home := _module_of(value):
            self.statements.append(f"from {home} import {value.__name__} as {name}")
        else:
            kind = f"large {type(value).__name__}" if literal else type(value).__name__
            cause = f"{user} refers to {name}, whose value ({kind}) cannot be sent as source"
            remedy = (
                "Refer only to modules, functions, and small numbers, text, lists and arrays. Or "
                "put it in a file that makes the value, and give 'FILE.py:NAME'."
            )
            raise Refused(cause, self._place, remedy)

    def _source_of(self, function: FunctionType) -> tuple[Excerpt, ast.FunctionDef]:
        code = function.__code__
        if code.co_name == "<lambda>":
            raise Refused("a lambda cannot be sent as source", self._place, "Define it with def.")
        try:
            lines, first = inspect.getsourcelines(code)
            text = textwrap.dedent("".join(lines)).rstrip()
            [node] = ast.parse(text).body
        except (OSError, SyntaxError, ValueError):
            cause = f"the source of {code.co_name} cannot be read"
            raise Refused(cause, self._place, _IN_A_FILE) from None
        if getattr(node, "decorator_list", None) or hasattr(function, "__wrapped__"):
            cause = f"{function.__name__} has a decorator, which cannot be sent as source"
            raise Refused(cause, self._place, _IN_A_FILE)
        for outer in (each for each in ast.walk(node) if isinstance(each, ast.Nonlocal)):
            if changed := set(outer.names).intersection(code.co_freevars):
                cause = f"{code.co_name} changes {min(changed)}, of which each worker has a copy"
                raise Refused(cause, self._place, "Keep no state between calls.")
        if not isinstance(node, ast.FunctionDef) or not _is_source_of(code, text):
            cause = f"the file of {code.co_name} has changed since the function was defined"
            raise Refused(cause, self._place, f"Import or define it again. Or: {_IN_A_FILE}")
        return Excerpt(code.co_filename, first, text), node

    def _defaults(self, function: FunctionType, node: ast.FunctionDef) -> Iterator[tuple[str, Any]]:
        """The names in default arguments, with the values that they had at the definition."""
        keywords, arguments = function.__kwdefaults__ or {}, node.args
        pairs = [*zip(arguments.defaults, function.__defaults__ or (), strict=True)]
        for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True):
            pairs += [(default, keywords[argument.arg])] if default else []
        for default, value in pairs:
            if isinstance(default, ast.Name) and not isinstance(value, FunctionType):
                yield default.id, value
            elif any(isinstance(each, ast.Name) for each in ast.walk(default)):
                cause = f"the default {ast.unparse(default)} of {node.name} cannot be sent"
                raise Refused(cause, self._place, "Use that expression in the function's body.")

    def _references(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            yield name, cell.cell_contents
        for name in sorted(set(_global_names(code))):
            if name in function.__globals__:
                yield name, function.__globals__[name]
            elif not hasattr(builtins, name):
                cause = f"{code.co_name} refers to {name}, which is not defined"
                raise Refused(cause, self._place, "Define or import it first.")


def _global_names(code: CodeType) -> Iterator[str]:
    for each in dis.get_instructions(code):
        if each.opname == "LOAD_GLOBAL":
            yield each.argval
        elif isinstance(each.argval, CodeType):
            yield from _global_names(each.argval)


def _is_source_of(code: CodeType, text: str) -> bool:
    """`inspect` reads the file as it is now, which may not be what was imported."""
    if any(name.startswith("@") for name in code.co_varnames):  # pytest has rewritten an assert
        return True
    module = compile(text, code.co_filename, "exec", dont_inherit=True)
    compiled = [each for each in module.co_consts if isinstance(each, CodeType)]
    return _outline(code) in map(_outline, compiled)


def _outline(code: CodeType) -> list[Any]:
    steps = [
        (each.opname, None if isinstance(each.argval, CodeType | str) else repr(each.argval))
        if each.opname != "COMPARE_OP"
        else each.argval
        for each in dis.get_instructions(code)
        if each.opname in _TELLING
    ]
    # A variable of the enclosing function is a global in the source alone.
    return [code.co_name, steps, {*code.co_names, *code.co_freevars}]


def _is_from_library(function: FunctionType) -> bool:
    return function.__code__.co_filename.startswith((*_LIBRARIES, "<frozen"))


def _module_of(value: Any) -> str | None:
    """The shortest module name from which a library's function or class can be imported."""
    name, parts = getattr(value, "__name__", ""), str(getattr(value, "__module__", "")).split(".")
    parents = [".".join(parts[: end + 1]) for end in range(len(parts))]
    for home in (*parents, *_UFUNC_MODULES) if isinstance(name, str) and name else ():
        module = sys.modules.get(home)
        is_installed = (getattr(module, "__file__", None) or "").startswith(_LIBRARIES)
        is_importable = is_installed or home in sys.stdlib_module_names
        if is_importable and getattr(module, name, None) is value:
            return home
    return None


def _literal(value: Any) -> str | None:
    """An expression for a plain value, or None if there is none."""
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or kind in (bool, int, float, str, bytes):
        return repr(value)
    if kind in (list, tuple, dict):
        parts = [_literal(each) for each in (value.items() if kind is dict else value)]
        return None if None in parts else f"{kind.__name__}([{', '.join(filter(None, parts))}])"
    numpy = sys.modules.get("numpy")
    if not (numpy and (kind is numpy.ndarray or isinstance(value, numpy.generic))):
        return None
    if value.dtype.kind not in "biuf" or value.size > _MOST_CHARACTERS:
        return None
    array = f"__import__('numpy').array({_literal(value.tolist())}, '{value.dtype}')"
    return array if kind is numpy.ndarray else f"{array}[()]"
