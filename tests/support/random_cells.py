"""Makes seeded random notebooks, in which a fault in saving variables changes what is printed."""

import random

START = """
import dataclasses, random
random.seed({seed})
scale = 1
def counter(total):
    def add(amount):
        nonlocal total
        total += amount
        return total
    return add, lambda: total
class Box:
    limit = 1
    def __init__(self, item): self.item = item
    def size(self): return self.limit * scale
a, b, c, d = [1], [2], [3], [4]
f = g = h = lambda: scale
add, peek = counter(0)
box = other = Box(a)
Old = Box

def described(value, seen):
    "Describes a value, with a number in place of each object that was met before."
    if isinstance(value, (int, float, str)):
        return value
    if id(value) in seen:
        return f"#{{seen.index(id(value))}}"
    seen.append(id(value))
    if callable(value):
        return value()
    if isinstance(value, (list, tuple)):
        return [described(item, seen) for item in value]
    if isinstance(value, dict):
        return {{key: described(item, seen) for key, item in value.items()}}
    return isinstance(value, Box), isinstance(value, Old), value.size(), described(value.item, seen)
"""
REPORT = "described([a, b, c, d, f, g, h, peek, box, other], [])"
STATEMENTS = [
    "{list} = {list2}",
    "{list} = [{n}, {list2}]",
    "{list} = list({list2})",
    "{list}.append({list2})",
    "{list}.append({box})",
    "{list}.append({function})",
    "{list}.append({{'k': ({list2}, {n})}})",
    "{list}[0] = random.random()",
    "random.shuffle({list})",
    "random.seed({n})",
    "scale = {n}",
    "def {function}(): return scale + len({list})",
    "def {function}(held={list}): return len(held)",
    "def {function}():\n    global scale\n    scale += 1\n    return scale",
    "{function} = (lambda held: lambda: len(held))({list})",
    "{function} = {box}.size",
    "{function} = peek",
    "add({n})",
    "add, peek = counter({n})",
    "{box} = Box({list})",
    "{box}.item = {list}",
    "{box}.limit = {n}",
    "type({box}).limit = {n}",
    "box = other",
    "Old = Box\nclass Box(Box):\n    def size(self): return super().size() + {n}",
    "@dataclasses.dataclass\nclass Box:\n    item: list\n    def size(self): return {n} * scale",
    "if random.random() < 0.3: raise KeyError({n})",
]


def random_notebook(seed: int, length: int) -> list[str]:
    choices = random.Random(seed)

    def statement() -> str:
        return choices.choice(STATEMENTS).format(
            list=choices.choice("abcd"),
            list2=choices.choice("abcd"),
            function=choices.choice("fgh"),
            box=choices.choice(["box", "other"]),
            n=choices.randrange(100),
        )

    cells = ["\n".join([*(statement() for _ in range(8)), REPORT]) for _ in range(length)]
    return [START.format(seed=seed), *cells]
