"""Counts the work in the listings that XLA gives of a program compiled for a GPU."""

import math
import re
from typing import NamedTuple

_INSTRUCTION = re.compile(r" *(?:ROOT )?(%\S+) = (.+?) ([\w-]+)\((.*?)\)(.*)")
_ARRAY = re.compile(r"\b(pred|[a-z]+(\d+))\[([\d,]*)\]")
_CONTROL = ("While", "Conditional", "Sequential")


class _Instruction(NamedTuple):
    result: str  # Its type, such as f32[32,512].
    operation: str
    operands: list[str]  # Their types.
    attributes: str
    is_in_entry: bool  # And so not inside a fused kernel.


def kernels_and_launches(thunks: str, block_length: int) -> tuple[float, float]:
    """Reads the indented list of steps. The outer loop runs blocks, and the inner one updates.

    What lies outside the loops runs once for up to 500 updates, and is left out.
    """
    kernels = launches = 0.0
    enclosing: list[tuple[int, str]] = []  # The indentation and kind of each step around this one.
    for line in thunks.splitlines():
        if line.strip() == "true_branch:":  # Only one of two branches runs.
            enclosing = [outer for outer in enclosing if outer[0] < line.index("t")]
            enclosing.append((line.index("t"), "skipped"))
        if not (step := re.match(r"( *)\d+: k(\w+)", line)):
            continue
        indentation, kind = len(step[1]), step[2]
        enclosing = [outer for outer in enclosing if outer[0] < indentation]
        around = [outer_kind for _, outer_kind in enclosing]
        enclosing.append((indentation, kind))
        if "skipped" in around or "While" not in around or kind in _CONTROL:
            continue
        per_update = block_length ** (around.count("While") - 2)
        kernels += per_update if kind != "CommandBuffer" else 0
        launches += per_update if "CommandBuffer" not in around else 0
    return kernels, launches


def bytes_moved(hlo: str) -> int:
    """What the kernels of a program without loops read and write."""
    return sum(
        sum(map(_num_bytes, [each.result, *each.operands]))
        for each in _instructions(hlo)
        if each.is_in_entry and each.operation in ("fusion", "custom-call")
    )


def flops(hlo: str) -> int:
    """The arithmetic of its matrix products and convolutions."""
    return 2 * sum(map(_multiplications, _instructions(hlo)))


def _multiplications(each: _Instruction) -> int:
    if labels := re.search(r"dim_labels=\w+_(\w+)->", each.attributes):
        outputs, kernel = each.result, each.operands[1]
        if "convBackwardInput" in each.attributes:
            outputs = each.operands[0]
        if "convBackwardFilter" in each.attributes:
            outputs, kernel = kernel, outputs
        filters = _shape(kernel)[labels[1].index("o")]
        return math.prod(_shape(outputs)) * math.prod(_shape(kernel)) // filters
    if summed := re.search(r'lhs_contracting_dim\w+"?[=:][{\[]"?(\d)', each.attributes):
        return math.prod(_shape(each.result)) * _shape(each.operands[0])[int(summed[1])]
    return 0


def _instructions(hlo: str) -> list[_Instruction]:
    found, types, is_in_entry = [], {}, False
    for line in hlo.splitlines():
        if line.endswith("{") and not line.startswith(" "):
            is_in_entry = line.startswith("ENTRY")
        if match := _INSTRUCTION.fullmatch(line):
            name, result, operation, operands, attributes = match.groups()
            types[name] = result
            operand_types = [types[operand] for operand in re.findall(r"%[\w.-]+", operands)]
            found.append(_Instruction(result, operation, operand_types, attributes, is_in_entry))
    return found


def _shape(type_name: str) -> list[int]:
    """Of its first array."""
    return [int(size) for size in _ARRAY.findall(type_name)[0][2].split(",") if size]


def _num_bytes(type_name: str) -> int:
    return sum(
        int(bits or 8) // 8 * math.prod(int(size) for size in sizes.split(",") if size)
        for _, bits, sizes in _ARRAY.findall(type_name)
    )
