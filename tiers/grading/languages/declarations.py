"""Reads C, C++ and CUDA far enough to find a product's function, and the role of each parameter."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tiers.grading.forms import is_whole
from tiers.grading.isolation import HandInError
from tiers.testing.compiler import without_comments
from tiers.testing.functions import Form

DTYPES = {"float": "float32", "double": "float64"}
WANTED = (
    "it must take the sizes m, n and k, or one n, and three pointers to float or to double. It "
    "may also take alpha and beta, and a leading dimension for each matrix"
)
#: The names of functions that set up, test or time a product, and so take the same parameters.
TESTS = re.compile(
    r"(?i)^(alloc|init|fill|free|print|setup)|(^|_)(test|time(?!s))|check|verif|valid|compare|bench"
)
#: The names of products that are there to be compared with.
REFERENCES = re.compile(r"(?i)(^|_)(ref(?!actor|ine)|gold)|reference|naive|baseline")
C_TYPES = {"matrix": "void *", "size": "long long", "scalar": "double"}
DIRECTIVE = r"(?m)^[ \t]*#(?:.*\\\n)*.*"
INSIDE = r"(?:[^()]|\((?:[^()]|\([^()]*\))*\))*"  # what stands between a pair of parentheses
CALLER = "the call of your function"


class Definition(NamedTuple):
    """A function with a body, at the top level of a file or of a namespace."""

    name: str
    #: What stands before its name.
    head: str
    parameters: str
    body: str
    span: tuple[int, int]


class Parameter(NamedTuple):
    """`kind` is "matrix", "size", "scalar" or "stream". `type` is "float", "double" or ""."""

    name: str
    kind: str
    type: str
    #: 1 for a pointer, and 2 for a table of pointers to rows.
    stars: int
    constant: bool


class Declaration(NamedTuple):
    """A product's function. It has several `forms` if the text does not say which matrix is c."""

    name: str
    head: str
    parameters: list[Parameter]
    dtype: str
    forms: list[Form]

    @property
    def is_kernel(self) -> bool:
        """Whether it is a CUDA kernel."""
        return "__global__" in self.head

    def adapter(self, code: str, cpp: bool) -> str:
        """Return the text of ``hand_in``, which follows `code` and calls the function.

        It takes sizes as long long and scalars as double, so the compiler does the converting.
        """
        taken, given, element = [], [], "float" if self.dtype == "float32" else "double"
        for number, (_, kind, real, stars, constant) in enumerate(self.parameters):
            name = f"x{number}_"
            taken += [f"{C_TYPES[kind]} {name}"] if kind in C_TYPES else []
            if kind == "scalar" and stars:
                name = f"&(reals_[{number}] = {name})"
            cast = f"({'const ' * constant}{real} {'*' * stars})" if cpp and stars else ""
            given += ["0" if kind == "stream" else cast + name]
        spaces = re.findall(r"\bnamespace\s+([\w:]+)\s*\{", without_comments(code)) * cpp
        return f"""
#line 1 "{CALLER}"
{"".join(f"using namespace {space};" for space in spaces)} {'extern "C"' * cpp}
__attribute__((visibility("default"))) void hand_in({", ".join(taken)}) {{
    {element} reals_[{len(given)}] __attribute__((unused));
    {self.name}({", ".join(given)});
}}
"""


def definitions(code: str) -> Iterator[Definition]:
    """Yield the functions that `code` defines. Members of classes are not among them."""
    code = re.sub(DIRECTIVE, lambda found: " " * len(found[0]), without_comments(code))
    start = opened = depth = 0
    for mark in re.finditer(r"[{};]", code):
        if mark[0] == "{" and not depth:
            opened = mark.start()
            # What a namespace or an extern "C" holds counts as the top level.
            depth = int(not re.search(r"\b(namespace[\s\w:]*|extern\s*)$", code[start:opened]))
        elif depth:
            depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
            call = rf"(?s)(\w+)\s*\(({INSIDE})\)[\w\s>-]*$"
            if not depth and (found := re.search(call, code[start:opened])):
                head, body = found.string[: found.start()], code[opened : mark.end()]
                first = opened - len(found.string.lstrip())
                yield Definition(found[1], head, found[2], body, (first, mark.end()))
        if not depth:
            start = mark.end()


def used_by(name: str, code: str) -> set[str]:
    """Return each word that a function uses, by itself or through other functions and macros."""
    texts = [(x.name, x.body) for x in definitions(code)]
    texts += re.findall(r"#\s*define\s+(\w+)((?:.*\\\n)*.*)", without_comments(code))
    used, new = set[str](), {name}
    while new:
        text = " ".join(text for owner, text in texts if owner in new)
        new = set(re.findall(r"\w+|<<<", text)) - used
        used |= new
    return used


def products(code: str, cuda: bool = False) -> list[Declaration]:
    """Return the functions that may be the hand-in. Their helpers and their tests are left out."""
    found = [x for x in (_read(definition, code) for definition in definitions(code)) if x]
    if cuda:  # The others compute on the CPU, for comparison.
        found = [x for x in found if x.is_kernel or "<<<" in used_by(x.name, code)]
    found = [x for x in found if not TESTS.search(x.name)] or found
    helpers = {word for x in found for word in used_by(x.name, code) - {x.name}}
    found = [x for x in found if x.name not in helpers] or found
    found = [x for x in found if not REFERENCES.search(x.name)] or found
    found = [x for x in found if "static" not in x.head.split()] or found
    return list({x.name: x for x in found}.values())


def find(code: str, name: str | None, file: str, cuda: bool = False) -> Declaration:
    """Return the function of that name, or else `gemm`, or else the only one that may be meant."""
    if named := [x for x in definitions(code) if x.name == (name or "gemm")]:
        if found := [x for x in (_read(definition, code) for definition in named) if x]:
            return found[0]
        said = " ".join(named[0].parameters.split())
        raise HandInError(f"wrong arguments in {named[0].name}({said}): {WANTED}")
    found = products(code, cuda)
    names = " and ".join(x.name for x in found)
    if name or not found:
        lacks, more = repr(name) if name else "that is a product", names and f"it has {names}"
        raise HandInError(f"{file} has no function {lacks}: {more or WANTED}")
    if len(found) > 1:
        raise HandInError(f"{file} has {names}: name one, as in {file}:{found[0].name}")
    return found[0]


def _read(definition: Definition, code: str) -> Declaration | None:
    """Return the declaration, if the function has the parameters of a product."""
    plain = without_comments(code)
    aliases = dict.fromkeys(re.findall(r"\b(?:typename|class)\s+(\w+)", definition.head), "float")
    aliases |= {new: old for old, new in re.findall(r"\btypedef\s([\w\s*]+?)\b(\w+)\s*;", plain)}
    aliases |= dict(re.findall(r"\busing\s+(\w+)\s*=([\w\s*]+);", plain))
    aliases |= dict(re.findall(r"#\s*define\s+(\w+)\s+(float|double)\b", plain))
    parameters = []
    for text in re.sub(r"\[[^]]*]", "[]", definition.parameters).split(","):
        text, _, default = text.partition("=")
        if not (parts := re.fullmatch(r"(?s)(.*?)(\w+)([\s)\[\]]*)", text)):
            return None
        kind, name = parts[1] + parts[3], parts[2].lower()
        for _ in range(3):  # An alias may name another.
            kind = re.sub(r"\w+", lambda word: aliases.get(word[0], word[0]), kind)
        real = "".join(re.findall(r"\b(float|double)(?:_t)?\b", kind))
        pointer, is_scalar = bool(re.search(r"[*\[]", kind)), name.strip("_") in ("alpha", "beta")
        if re.search(r"(\*.*){3}|<|\blong\s+double", kind) or (pointer and not real):
            return None
        role = "matrix" if pointer and not is_scalar else "scalar" if real else "size"
        role = "stream" if "cudaStream_t" in kind else role
        if is_scalar or not default:  # We leave out what has a default.
            constant = "const" in kind.partition("*")[0].split()
            stars = 2 if re.search(r"\*[^)]*[*\[]", kind) else int(pointer)
            parameters.append(Parameter(name, role, real, stars, constant))
    types = {x.type for x in parameters if x.kind == "matrix"}
    forms = [Form(x) for x in _roles([x for x in parameters if x.kind != "stream"]) if is_whole(x)]
    if not forms or len(types) > 1:
        return None
    return Declaration(definition.name, definition.head, parameters, DTYPES[types.pop()], forms)


def _roles(parameters: Sequence[Parameter]) -> Iterator[tuple[str, ...]]:
    """Yield each likely list of roles. Names decide where they can, and otherwise the order."""
    matrices, sizes, scalars = (
        [place for place, x in enumerate(parameters) if x.kind == kind]
        for kind in ("matrix", "size", "scalar")
    )
    if len(matrices) != 3:
        return

    def by_name(places: list[int], roles: Sequence[str]) -> dict[int, str]:
        """Take d_A, A_gpu and matA for a, and so on."""
        names = (re.sub(r"^(\w_|dev_|mat(rix)?_?)|_(\w*)$", "", parameters[x].name) for x in places)
        named = dict(zip(places, names, strict=True))
        in_order = dict(zip(places, roles, strict=False))
        return named if sorted(named.values()) == sorted(roles) else in_order

    leading = [x for x in sizes if re.search("^ld|stride", parameters[x].name)]
    if len(leading) != 3:
        leading = [x for x in sizes if x - 1 in matrices] if len(sizes) > 3 else []
    sizes = [x for x in sizes if x not in leading]
    roles = by_name(sizes, "n" if len(sizes) == 1 else "mnk")
    roles |= by_name(leading, ("lda", "ldb", "ldc"))
    roles |= by_name(scalars, ("alpha", "beta")[: len(scalars)])
    orders = [by_name(matrices, "abc"), by_name(matrices, "cab")]
    first, last = parameters[matrices[0]], parameters[matrices[-1]]
    if last.constant or re.match("out|res|dst|dest", first.name):
        orders.reverse()
    yield from dict.fromkeys(
        tuple((roles | order).get(place, "") for place in range(len(parameters)))
        for order in orders
    )
