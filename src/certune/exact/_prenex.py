"""Quantifiers written inside a condition, as `exists(u, …)` and `forall((u, v), …)`, moved to its front.

Blocks are numbered from the outside, and their quantifiers alternate. Each quantifier joins the outermost
block that it can. Its variables are renamed where they would clash.
"""

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from certune._errors import InputError, unknown_name
from certune.exact import _limits
from certune.exact._syntax import Syntax, read_names

QUANTIFIERS = ("exists", "forall")
Block = tuple[str, tuple[str, ...]]


class _Scope(NamedTuple):
    renamed: Mapping[str, str]
    block: int = 0
    negated: bool = False
    depth: int = 0


def prenex(syntax: Syntax, outer: Sequence[str], last: str | None) -> tuple[list[Block], str]:
    """The blocks that go after those written out, the `last` of which is given, and the matrix."""
    if not _quantified(syntax.tree):
        return [], syntax.text
    forms = []
    for first in QUANTIFIERS:
        mover = _Mover(syntax, first)
        matrix, _ = mover.condition(syntax.tree, _Scope({name: name for name in outer}), frozenset(outer), {})
        blocks = [
            (mover.quantifier(block), tuple(name for name, own in mover.blocks.items() if own == block))
            for block in sorted(set(mover.blocks.values()))
        ]
        forms.append((blocks, matrix))
    return min(forms, key=lambda form: len(form[0]) - (form[0][0][0] == last))


def _is_quantifier(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in QUANTIFIERS


def _quantified(node: ast.AST) -> bool:
    return any(map(_is_quantifier, ast.walk(node)))


class _Mover:
    def __init__(self, syntax: Syntax, first: str) -> None:
        self._syntax, self._first = syntax, QUANTIFIERS.index(first)
        self._steps = 0
        self.blocks: dict[str, int] = {}

    def quantifier(self, block: int) -> str:
        return QUANTIFIERS[(self._first + block) % 2]

    def condition(
        self, node: ast.expr, scope: _Scope, taken: frozenset[str], chosen: Mapping[ast.expr, ast.expr]
    ) -> tuple[str, frozenset[str]]:
        """The text without quantifiers, and `taken` with the names that it binds.

        `chosen` has the branch taken in each `A if CONDITION else B` whose condition is already written.
        """
        scope = scope._replace(depth=scope.depth + 1)
        if scope.depth > _limits.NESTING:
            raise InputError(
                f"{self._syntax.what} is past the limit of {_limits.NESTING} on nesting. Simplify it."
            )
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                text, taken = self.condition(
                    operand, scope._replace(negated=not scope.negated), taken, chosen
                )
                return f"not ({text})", taken
            case ast.BoolOp(connective, parts):
                return self._joined(isinstance(connective, ast.And), parts, scope, taken, chosen)
            case ast.Call(ast.Name(word)) if word in QUANTIFIERS:
                return self._bound(node, word, scope, taken, chosen)
        parts = list(self._leaves(node, chosen))
        branching = next((part for part in parts if isinstance(part, ast.IfExp) and part not in chosen), None)
        if branching is None:
            return self._spelled(node, scope, chosen), taken
        texts = []
        for test, branch in (
            (branching.test, branching.body),
            (ast.UnaryOp(ast.Not(), branching.test), branching.orelse),
        ):
            text, taken = self._joined(True, [test, node], scope, taken, {**chosen, branching: branch})
            texts.append(f"({text})")
        return " or ".join(texts), taken

    def _joined(
        self,
        every: bool,
        parts: Iterable[ast.expr],
        scope: _Scope,
        taken: frozenset[str],
        chosen: Mapping[ast.expr, ast.expr],
    ) -> tuple[str, frozenset[str]]:
        """∀ distributes over `and`, and ∃ over `or`, so there the parts can share a variable."""
        shared = "forall" if every != scope.negated else "exists"
        texts, bound = [], taken
        for part in parts:
            text, names = self.condition(part, scope, taken, chosen)
            taken |= {name for name in names - taken if self.quantifier(self.blocks[name]) != shared}
            texts.append(f"({text})")
            bound |= names
        return (" and " if every else " or ").join(texts), bound

    def _bound(
        self,
        node: ast.Call,
        word: str,
        scope: _Scope,
        taken: frozenset[str],
        chosen: Mapping[ast.expr, ast.expr],
    ) -> tuple[str, frozenset[str]]:
        usage = f"but {word} takes variables and a condition, as in {word}((u, v), u*v > 1)."
        if len(node.args) != 2 or node.keywords:
            raise self._syntax.fault(node, usage)
        listed, body = node.args
        given = listed.elts if isinstance(listed, ast.Tuple | ast.List) else [listed]
        names = [each.id for each in given if isinstance(each, ast.Name)]
        if not names or len(names) < len(given):
            raise self._syntax.fault(node, usage)
        block = scope.block + ((self.quantifier(scope.block) == word) == scope.negated)
        renamed = dict(scope.renamed)
        for name in read_names(names, "quantified variables"):
            new = name
            while new in taken or self.blocks.setdefault(new, block) != block:
                new += "_"
            renamed[name], taken = new, taken | {new}
        return self.condition(body, scope._replace(renamed=renamed, block=block), taken, chosen)

    def _leaves(self, node: ast.expr, chosen: Mapping[ast.expr, ast.expr]) -> Iterator[ast.expr]:
        """A comparison's variables and its branchings on a quantifier, from left to right."""
        pending = [node]
        while pending:
            part = pending.pop()
            self._steps += 1
            if self._steps > _limits.CHARACTERS:
                raise InputError(
                    f"{self._syntax.what} is too long once its quantifiers are moved. Simplify it."
                )
            if isinstance(part, ast.Name) or (isinstance(part, ast.IfExp) and _quantified(part.test)):
                yield part
                if part in chosen:
                    pending.append(chosen[part])
            elif _is_quantifier(part):
                raise self._syntax.fault(
                    part, "a condition where a number belongs. Use A if CONDITION else B."
                )
            else:
                inner = part.args if isinstance(part, ast.Call) else ast.iter_child_nodes(part)
                pending += sorted((x for x in inner if isinstance(x, ast.expr)), key=lambda x: -x.col_offset)

    def _spelled(self, node: ast.expr, scope: _Scope, chosen: Mapping[ast.expr, ast.expr]) -> str:
        """The user's own text is spliced, so that decimals keep their digits."""
        text, done, pieces = self._syntax.text.encode(), node.col_offset, []
        for part in self._leaves(node, chosen):
            if part.col_offset < done:
                continue
            if not isinstance(part, ast.Name):
                spelled = f"({self._spelled(chosen[part], scope, chosen)})"
            elif part.id in scope.renamed:
                spelled = scope.renamed[part.id]
            else:
                raise unknown_name("variable", part.id, scope.renamed)
            pieces += [text[done : part.col_offset].decode(), spelled]
            done = part.end_col_offset or done
        return "".join(pieces) + text[done : node.end_col_offset].decode()
