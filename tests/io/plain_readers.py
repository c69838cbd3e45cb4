"""Slow, obvious readers of the text formats. Each raises ValueError for a file that breaks its format.

A problem comes back as its label counts and a function from labels to the exact energy. For a network, label 0 is the
source's side.
"""

import math
import re
from decimal import Decimal
from fractions import Fraction

DECIMAL = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"


def require(condition):
    if not condition:
        raise ValueError


def lines_of(content, comment):
    text = content.removeprefix(b"\xef\xbb\xbf").decode("latin-1")
    lines = [re.findall("[!-\xff]+", line) for line in re.split("[\r\n]", text)]
    return [line for line in lines if line and not line[0].startswith(comment)]


def index(field, low=0, high=2**30):
    require(re.fullmatch("[0-9]{1,18}", field) and low <= int(field) <= high)
    return int(field)


def value(field):
    if re.fullmatch("[+-]?[0-9]+", field):
        require(abs(int(field)) < 2**63)
        return int(field)
    require(re.fullmatch(DECIMAL, field) and math.isfinite(float(field)))
    return Fraction(float(field))


def capacity(field):
    number = math.inf if field.lower() in ("inf", "+inf", "infinity", "+infinity") else value(field)
    require(number >= 0)
    return number


def dimacs(content):
    (p, kind, n, m), (n1, one, role1), (n2, two, role2), *rest = lines_of(content, "c")
    require((p, kind, n1, n2, {role1, role2}) == ("p", "max", "n", "n", {"s", "t"}) and index(m) == len(rest))
    n = index(n)
    terminals = {role1: index(one, 1, n) - 1, role2: index(two, 1, n) - 1}
    require(terminals["s"] != terminals["t"] and all(line[0] == "a" for line in rest))
    arcs = [(index(u, 1, n) - 1, index(v, 1, n) - 1, capacity(c)) for _, u, v, c in rest]

    def energy(x):
        x[terminals["s"]], x[terminals["t"]] = 0, 1
        return [c for u, v, c in arcs if x[u] < x[v]]

    return [2] * min(n, 10**6), energy


def triples(lines, n, count, base):
    require(len(lines) == count)
    return [(index(i, base, n - 1 + base) - base, index(j, base, n - 1 + base) - base, value(v)) for i, j, v in lines]


def edge_list(content):
    (n, count, *remark), *rest = lines_of(content, "#")
    require(not remark or remark[0][0] not in "0123456789+-.")
    return [2] * min(index(n), 10**6), triples(rest, index(n), index(count), 1)


def maxcut(content):
    counts, edges = edge_list(content)
    return counts, lambda x: [-w for i, j, w in edges if x[i] != x[j]]


def biqmac(content):
    counts, entries = edge_list(content)
    pairs = {(i, j) for i, j, _ in entries}
    require(not any(i != j and (j, i) in pairs for i, j in pairs))
    return counts, lambda x: [v * (1 + (i != j)) for i, j, v in entries if x[i] and x[j]]


def qbsolv(content):
    (p, kind, _, n, nodes, couplers), *rest = lines_of(content, "c")
    require((p, kind) == ("p", "qubo"))
    entries = triples(rest, index(n), index(nodes) + index(couplers), 0)
    return [2] * min(index(n), 10**6), lambda x: [v for i, j, v in entries if x[i] and x[j]]


def thinqpbo(content):
    lines = lines_of(content, "#")
    keys, settings = zip(*(re.split(" ?= ?", " ".join(line), maxsplit=1) for line in lines[:4]), strict=True)
    require(keys == ("nodes", "edges", "labels", "type") and index(settings[2]) == 2)
    n, terms = index(settings[0]), []
    for tag, *fields in lines[4:]:
        require((tag, len(fields)) in (("n", 3), ("e", 6)))
        costs = [math.inf if re.fullmatch("(?i)[+]?inf(inity)?", x) else value(x) for x in fields[len(fields) // 3 :]]
        terms.append(([index(field, 0, n - 1) for field in fields[: len(fields) // 3]], costs))
    require(sum(len(ends) == 2 for ends, _ in terms) == index(settings[1]))
    return [2] * min(n, 10**6), lambda x: [
        float(costs[int("".join(str(x[i]) for i in ends), 2)]) for ends, costs in terms
    ]


class Numbers:
    def __init__(self, fields, signed=False):
        require(all(re.fullmatch(DECIMAL + "|(?i:-inf(inity)?)" * signed, field) for field in fields))
        self.left = [Decimal(field) for field in reversed(fields)]
        require(
            all(
                0 < abs(float(number)) < math.inf or not number or number.is_infinite() if signed else number >= 0
                for number in self.left
            )
        )

    def real(self):
        require(self.left)
        return self.left.pop()

    def whole(self, low=0, high=2**53):
        number = self.real()
        require(low <= number <= high and float(number) % 1 == 0 and (float(number) or not number))
        return int(float(number))


def uai(content, logarithms=False):
    kind, *fields = [field for line in lines_of(content, "c") for field in line]
    require(kind.upper() in ("MARKOV", "BAYES"))
    numbers = Numbers(fields, signed=logarithms)
    counts = [numbers.whole(1) for _ in range(numbers.whole())]
    scopes = [[numbers.whole(0, len(counts) - 1) for _ in range(numbers.whole())] for _ in range(numbers.whole())]
    tables = [[numbers.real() for _ in range(numbers.whole())] for _ in scopes]
    require(not numbers.left)
    for scope, table in zip(scopes, tables, strict=True):
        require(len(set(scope)) == len(scope) and len(table) == math.prod(counts[i] for i in scope))

    def cost(x, scope, table):
        at = 0
        for i in scope:
            at = at * counts[i] + x[i]
        return -float(table[at] if logarithms else table[at].ln())

    return counts, lambda x: [cost(x, *factor) for factor in zip(scopes, tables, strict=True)]


def lg(content):
    return uai(content, logarithms=True)


def evidence(content, counts):
    """The fixed label of each variable, or -1."""
    fields = [field for line in lines_of(content, "c") for field in line]
    numbers, fixed = Numbers(fields), [-1] * len(counts)
    if fields and len(fields) % 2 == 0:
        numbers.whole(1, 1)  # the number of samples
    for _ in range(numbers.whole() if fields else 0):
        variable = numbers.whole(0, len(counts) - 1)
        label = numbers.whole(0, counts[variable] - 1)
        require(fixed[variable] in (-1, label))
        fixed[variable] = label
    require(not numbers.left)
    return fixed
