"""Turn the SQL of `--derive` into instructions, with sqlglot's parser."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

from ....common.errors import Refused, did_you_mean
from ..schema import Instruction
from .casts import CASTS
from .dates import MICROSECONDS, MONTHS
from .evaluator import FUNCTIONS, takes

_OPERATORS: dict[type, str] = {
    **{exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.IntDiv: "//"},
    **{exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="},
    **{exp.Is: "is", exp.NullSafeEQ: "is", exp.NullSafeNEQ: "is distinct from"},
    **{exp.And: "and", exp.Or: "or", exp.Not: "not", exp.Neg: "unary -", exp.DPipe: "||"},
    **{exp.Like: "like", exp.ILike: "ilike"},
}
# The calls that have a syntax of their own, with their function and its operands in order.
_FORMS: dict[type, tuple[str, ...]] = {
    exp.Between: ("between", "this", "low", "high"),
    exp.Substring: ("substring", "this", "start", "length"),
    exp.StrPosition: ("strpos", "this", "substr"),
    exp.If: ("if", "this", "true", "false"),
}
_KEEP_THEIR_SYNTAX = {"cast", "try_cast", "extract", "substring", "trim", "position", "if"}
_OPERATOR_WORDS = {"not", "and", "or", "is", "in", "between", "like", "ilike"}
_TRIMS = {"LEADING": "ltrim", "TRAILING": "rtrim"}
_TYPES = {"float": "real", "varchar": "text", "char": "text", "datetime": "timestamp"}
_TYPES_AS_POLARS_HAS_THEM = {"FLOAT": TokenType.DOUBLE, "INT8": TokenType.BIGINT}
_AS_WRITTEN = "as written "  # marks the calls and parentheses that sqlglot must leave as they are
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.IntDiv)
_PREDICATES = (exp.Predicate, exp.Not)
_ACROSS_ROWS = (exp.Window, exp.AggFunc, exp.Query, exp.Subquery, exp.Star)
_AGGREGATES = {"avg", "mean", "sum", "min", "max", "count", "median", "stddev", "variance", "lag"}
_AGGREGATES |= {"lead", "rank", "row_number", "first", "last", "quantile_cont", "corr", "mode"}
_CHANGING = re.compile(r"(?i)(rand(om)?|now|today|uuid|current_\w+|local(time|timestamp))\b")


def parse(sql: str, place: str) -> list[Instruction]:
    """The expression in postfix order, or Refused if it has anything that cannot be evaluated."""
    try:
        trees = sqlglot.Parser().parse(list(_tokens(sql)), sql)
        if len(trees) == 1 and trees[0]:
            return list(_Compiler(place).instructions(trees[0]))
        cause = "this is not one expression"
    except sqlglot.errors.SqlglotError as error:
        near = [each["highlight"] for each in getattr(error, "errors", ())]
        cause = f"the SQL cannot be parsed{f' at {near[0]!r}' if near else ''}"
    except RecursionError:
        raise Refused("it is nested too deeply", place, "Derive its parts first.") from None
    remedy = "Write an expression, with \"quotes\" around odd names and 'these' for text."
    raise Refused(cause, place, remedy)


def _tokens(sql: str) -> Iterator[Token]:
    """sqlglot's tokens, amended where its dialect is not that of polars."""
    tokens, is_second_slash = sqlglot.tokenize(sql), False
    for token, following in pairwise([*tokens, *sqlglot.tokenize(";")]):
        kind, word = token.token_type, token.text.lower()
        if is_second_slash:
            is_second_slash = False
            continue
        if kind == following.token_type == TokenType.SLASH:
            token.token_type, is_second_slash = TokenType.DIV, True
        elif following.token_type == TokenType.L_PAREN and _is_call(token):
            token.token_type, token.text = TokenType.VAR, _AS_WRITTEN + word
        elif kind == TokenType.L_PAREN:
            token.comments = [_AS_WRITTEN]  # sqlglot adds parentheses of its own too
        elif kind in (TokenType.FLOAT, TokenType.TINYINT):
            token.token_type = _TYPES_AS_POLARS_HAS_THEM.get(word.upper(), kind)
        yield token


def _is_call(token: Token) -> bool:
    word, kind = token.text.lower(), token.token_type
    if word in _KEEP_THEIR_SYNTAX or kind in (TokenType.STRING, TokenType.IDENTIFIER):
        return False
    return kind == TokenType.VAR or (word.isalpha() and word in FUNCTIONS.keys() - _OPERATOR_WORDS)


class _Compiler:
    def __init__(self, place: str) -> None:
        self._place = place

    def instructions(self, node: Any) -> Iterator[Instruction]:
        kind = type(node)
        if kind in _OPERATORS:
            self._check_grouping(node)
            operands = node.this, node.args.get("expression")
            yield from self._call(_OPERATORS[kind], *operands)
            if node.args.get("negate"):
                yield "not", 1
        elif kind is exp.Paren:
            yield from self.instructions(node.this)
        elif kind is exp.Column and isinstance(node.this, exp.Identifier):
            yield "column", ".".join(part.name for part in node.parts)
        elif kind in (exp.Literal, exp.Boolean, exp.Null):
            yield self._constant(node)
        elif kind is exp.Interval:
            yield self._interval(node)
        elif kind is exp.Case:
            yield from self._case(node)
        else:
            yield from self._call(*self._function(node))

    def _function(self, node: Any) -> tuple[Any, ...]:
        """The name and the operands of a call, whatever its syntax."""
        kind, args = type(node), node.args
        if kind is exp.Anonymous:
            return node.name.removeprefix(_AS_WRITTEN), *node.expressions
        if kind in (exp.Between, exp.In):
            self._check_grouping(node)
        if kind in _FORMS and {key for key in args if args[key]} <= {*_FORMS[kind][1:]}:
            return _FORMS[kind][0], *map(args.get, _FORMS[kind][1:])
        if kind is exp.In and node.expressions:
            return "in", node.this, *node.expressions
        if kind is exp.Trim:
            return _TRIMS.get(args.get("position"), "trim"), node.this, args.get("expression")
        if kind is exp.Extract:
            return "date_part", exp.Literal.string(node.name), node.expression
        if kind in (exp.Cast, exp.TryCast) and not (args.get("format") or args.get("default")):
            name = node.to.this.name.lower()
            if (name := _TYPES.get(name, name)) not in CASTS or node.to.expressions:
                cause = f"CAST to {node.to.sql()} is not supported"
                raise Refused(cause, self._place, f"Choose from {', '.join(CASTS)}.")
            return "cast" if kind is exp.Cast else "try_cast", node.this, exp.Literal.string(name)
        if node.find(*_ACROSS_ROWS):
            raise self._across_rows(_written(node))
        raise self._unsupported(_written(node), "Write it in another way.")

    def _call(self, name: str, *operands: Any) -> Iterator[Instruction]:
        given = [each for each in operands if each is not None]
        if name in _AGGREGATES:
            raise self._across_rows(name.upper())
        if name not in FUNCTIONS:
            names = sorted(each.upper() for each in FUNCTIONS if each.isidentifier())
            remedy = did_you_mean(name.upper(), names, f"There are {', '.join(names)}.")
            raise self._unsupported(name.upper(), remedy)
        if not takes(name, len(given)):
            cause = f"{name.upper()} does not take this number of arguments"
            remedy = "Use LN(x), LOG10(x) or LOG(x, base)." if name == "log" else "Check the call."
            raise Refused(cause, self._place, remedy)
        for operand in given:
            yield from self.instructions(operand)
        yield name, len(given)

    def _case(self, node: Any) -> Iterator[Instruction]:
        for branch in node.args["ifs"]:
            if node.this:
                yield from self._call("=", node.this, branch.this)
            else:
                yield from self.instructions(branch.this)
            yield from self.instructions(branch.args["true"])
        yield from self.instructions(node.args.get("default") or exp.Null())
        yield from [("if", 3)] * len(node.args["ifs"])

    def _constant(self, node: Any) -> Instruction:
        if not isinstance(node, exp.Literal):
            return ("null", None) if isinstance(node, exp.Null) else ("boolean", node.this)
        if node.is_string:
            return "text", node.this
        if re.fullmatch(r"[0-9]{1,19}", node.this) and int(node.this) < 2**63:
            return "integer", int(node.this)
        if re.fullmatch(r"[0-9]{0,38}\.[0-9]{0,38}", node.this):
            return "decimal", node.this
        if re.fullmatch(r"[0-9]*\.?[0-9]*[eE][+-]?[0-9]{1,2}", node.this):
            return "double", float(node.this)
        raise self._unsupported(f"the number {node.this}", "Write it as in 1.5e20.")

    def _interval(self, node: Any) -> Instruction:
        written = f"{node.name} {node.text('unit')}".strip().lower()
        if node.this.is_string and re.fullmatch(r"(-?[0-9]{1,6} *[a-z]+ *)+", written):
            parts = re.findall(r"(-?[0-9]+) *([a-z]+?)s?\b", written)
            for type, sizes in (("interval", MICROSECONDS), ("months", MONTHS)):
                if all(unit in sizes for _, unit in parts):
                    return type, sum(int(count) * sizes[unit] for count, unit in parts)
        remedy = "Write it as in INTERVAL '90 minutes', and add months apart from days."
        raise self._unsupported(_written(node), remedy)

    def _check_grouping(self, node: Any) -> None:
        """Refuse the mixes of operators that SQL's dialects group differently."""
        if isinstance(node, exp.Connector | exp.Not):
            return
        unclear = (*_PREDICATES, *_ARITHMETIC) if isinstance(node, exp.DPipe) else _PREDICATES
        operands = map(node.args.get, ("this", "expression", "low", "high"))
        is_unclear = any(isinstance(_without_added_parentheses(o), unclear) for o in operands)
        if isinstance(node, exp.Is):  # as in `a IS TRUE + 1`
            is_unclear |= not isinstance(node.expression, exp.Null | exp.Boolean)
        if is_unclear:
            cause = f"the order of the operators in {_written(node)} is unclear"
            raise Refused(cause, self._place, "Add parentheses.")

    def _across_rows(self, what: str) -> Refused:
        cause = f"{what} looks across rows, and a prediction has only its own row"
        remedy = "Compute it in the table first. Within a row, use GREATEST, LEAST or +."
        return Refused(cause, self._place, remedy)

    def _unsupported(self, what: str, remedy: str) -> Refused:
        if _CHANGING.match(what):
            cause = f"{what} is not deterministic, so a row would not have one answer"
            return Refused(cause, self._place, "Use a column or a constant in its place.")
        return Refused(f"{what} is not supported", self._place, remedy)


def _without_added_parentheses(node: Any) -> Any:
    is_added = isinstance(node, exp.Paren) and _AS_WRITTEN not in (node.comments or ())
    return node.this if is_added else node


def _written(node: Any) -> str:
    return str(re.sub(f"(?i){_AS_WRITTEN}", "", node.sql(comments=False)))
