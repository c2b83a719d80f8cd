"""Random mutations for fuzz tests. Set FUZZ_ROUNDS for a longer run."""

import os

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "100"))
FRAGMENTS = [*(bytes([byte]) for byte in b'"\\,;:.-= \t\r\n\0[]{}#09e\xff'), b"nan", b"1e999", b"9" * 30, "²٣".encode()]
EDGE_VALUES = [
    None,
    True,
    "",
    "x",
    "²",
    "0001-01-01",
    -1,
    0,
    1e308,
    10**400,
    [],
    {},
    [[]],
    [None],
    {"a": None},
    "x" * 300,
]


def corrupt_bytes(data, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        fragment = rng.choice([b"", rng.choice(FRAGMENTS), rng.randbytes(1), data[start // 2 : start]])
        data = data[:start] + fragment + data[start + rng.choice([0, 1, 1, 4, 40]) :]
    return data


def mutate_document(document, rng):
    if type(document) not in (dict, list) or not document or rng.random() < 0.2:
        return rng.choice(EDGE_VALUES)
    copy = document.copy()
    key = rng.choice(list(copy) if type(copy) is dict else range(len(copy)))
    copy[key] = mutate_document(copy[key], rng)
    return copy
