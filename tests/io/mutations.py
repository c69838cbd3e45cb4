"""Ways to damage text, bytes, arrays and metadata."""

import re
import warnings

import numpy as np

import minergy as mg

ODD_FIELDS = [
    *("0", "1", "2", "3", "-1", "-0", "+2", "007", "0.5", "-2.5", ".5", "5.", "2.0", "1e2", "1E-3", "1e", "1e+", "."),
    *("-", "+", "e", "--1", "1_0", "0x10", "1,5", "1.2.3", "nan", "inf", "-inf", "Infinity", "1e308", "1e999"),
    *("1e-320", "1e-400", "1e-99999", *"acnpst#%²٣"),
    *(
        str(x)
        for x in (61, 99999999, 10**8, 2**31 - 1, 2**31, 2**32 + 1, 10**12, 2**53 + 1, 2**63 - 1, 2**63, 2**64 + 1)
    ),
    *("9" * 5000, "0" * 20 + "2", "0" + str(2**57 + 1), "0." + "3" * 400, str(-(2**63))),
]
ODD_GAPS = [b"\t", b"\r\n", b"\r", b"\n\n", b"\n", b" " * 40, b"\0", b"\x1a", b"\xc2\xa0", b"\nc x\n", b"\n# x\n", b""]
ODD_NUMBERS = [0, 1, 2, 3, -1, 61, 16000, 16003, 16005, 16007, 16008, 16011, 10**5, 2**31, 2**40, 2**62, 2**63 - 1]


def mutated_bytes(rng, content):
    at = rng.randrange(len(content) + 1)
    return rng.choice(
        [
            content[:at],
            content[:at] + rng.randbytes(1) + content[at + 1 :],
            content[:at] + rng.choice([b"0", b"9", b"\xff" * 4, bytes(8)]) + content[at + 1 :],
            content[:at] + content[at + rng.randint(1, 8) :],
        ]
    )


def mutated_text(rng, content):
    for _ in range(rng.choice([0, 1, 1, 1, 2, 3])):
        kind, parts = rng.random(), re.split(rb"(\s+)", content)
        if kind < 0.55:
            parts[rng.randrange(0, len(parts), 2)] = rng.choice(ODD_FIELDS).encode()
        elif kind < 0.75 and len(parts) > 1:
            parts[rng.randrange(1, len(parts), 2)] = rng.choice(ODD_GAPS)
        elif kind < 0.85:
            parts = content.splitlines(keepends=True) or [b""]
            parts[rng.randrange(len(parts))] = b"".join(rng.choices(parts, k=rng.randrange(3)))
        else:
            parts = [mutated_bytes(rng, content)]
        content = b"".join(parts)
    return content


def attempt(function, *arguments, refusal=mg.InputError, **options):
    try:
        return function(*arguments, **options)
    except refusal as error:
        return error


def mutated_arrays(rng, arrays):
    for name in rng.sample(sorted(arrays), rng.choice([1, 1, 2])):
        old = np.array(arrays.pop(name))
        if rng.random() < 0.6 and old.size and old.dtype.kind in "iuf":
            old = old.astype(np.float64 if old.dtype.kind == "f" else np.int64)
            odd = [np.nan, np.inf, -np.inf, 0.5, 1e308] * 3 * (old.dtype.kind == "f")
            old.flat[rng.randrange(old.size)] = rng.choice(ODD_NUMBERS + odd)
            arrays[name] = old
        elif rng.random() < 0.9:
            flat = old.ravel()
            others = [
                flat[:0],
                flat[:-1],
                flat[1:],
                np.append(flat, flat),
                old[None],
                old.T,
                np.array(rng.choice(ODD_NUMBERS)),
            ]
            kinds = ["f4", "f8", ">i2", "u8", "?", "S4", "c8"] if old.dtype.kind in "iufb" else []
            with warnings.catch_warnings(action="ignore"):
                arrays[name] = rng.choice(others + [old.astype(kind) for kind in kinds])
    return arrays


def mutated_json(rng, part):
    """Some part of a tree of lists and dictionaries, lost or replaced."""
    key = rng.choice(list(part) if isinstance(part, dict) else range(len(part)))
    if isinstance(part[key], (dict, list)) and part[key] and rng.random() < 0.85:
        mutated_json(rng, part[key])
    elif rng.random() < 0.4:
        del part[key]
    else:
        part[key] = rng.choice([None, 0, -1, 1e300, "x", "time", "space", "0", [], [1], {}, {"name": "x"}])
