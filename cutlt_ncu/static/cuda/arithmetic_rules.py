"""The rules for arithmetic: FP64, the math library, integer division and matrix products."""

from __future__ import annotations

import re
from collections import Counter, defaultdict

from cutlt_ncu.hardware.opcodes import OPCODE_CLASSES
from cutlt_ncu.model import Evidence, Message
from cutlt_ncu.sass.dataflow import get_operand_registers, get_read_registers
from cutlt_ncu.static.cuda.code import KernelCode, RankedFinding

_MIN_SAVING = 0.1
# Inlined FP32 math functions by a constant that each call uses once, with the number of instructions
# that the intrinsic saves.
_FUNCTIONS_BY_CONSTANT = {
    "0.63661974668502807617": ("sinf/cosf", 22),
    "12582913": ("expf", 6),
    "-0x3f2aaaab": ("logf", 20),
    "0xc0d55555": ("logf", 20),
    "-0x3f3504f3": ("powf/log2f", 45),
    "0xc0cafb0d": ("powf/log2f", 45),
    "-0x3f400000": ("log1pf", 22),
    "0xc0c00000": ("log1pf", 22),
    "2.8853900432586669922": ("tanhf", 14),
    "1.0029599666595458984": ("erff", 16),
    "1.0037584304809570312": ("erff", 16),
    "10.05500030517578125": ("erfcf/normcdff", 35),
    "88.72283935546875": ("expm1f", 20),
    "0.074823014438152313232": ("asinf/acosf/atanf", 10),
    "0.044709417968988418579": ("asinf/acosf/atanf", 10),
    "0.10518480092287063599": ("asinf/acosf/atanf", 10),
    "-0.074792981147766113281": ("asinf/acosf/atanf", 10),
    "2.550144195556640625": ("sinpif/cospif", 18),
}
# The same for functions that call a slow path, by its name.
_FUNCTIONS_BY_CALLEE = {
    re.compile(r"div_r\w*f32"): ("division", 11),
    re.compile(r"_rcp_r\w*f32"): ("reciprocal", 11),
    re.compile(r"_sqrt_r\w*f32"): ("sqrtf", 11),
}
_INTEGER_DIVISION_COST = 12
_CONVERSIONS = frozenset({"HADD2", "PRMT", "MOV", "SHF", "LOP3", "I2F", "I2FP", "F2F"})


def check_fp64(code: KernelCode) -> RankedFinding | None:
    arithmetic = code.select_indices("DADD", "DMUL", "DFMA", "DSETP")
    conversions = [
        i for i in code.select_indices("F2F", "I2F", "F2I") if "F64" in code.instructions[i].opcode
    ]
    float_conversions = [index for index in conversions if code.instructions[index].base_opcode == "F2F"]
    is_half_rate = code.architecture.has_half_rate_fp64
    operands = {producer for index in arithmetic for producer in _list_producers(code, index)}
    has_double_data = not float_conversions and (
        not conversions or any(a.index in operands and a.width >= 8 for a in code.global_accesses)
    )
    if not arithmetic or (has_double_data and is_half_rate):
        return None
    arithmetic_cost, conversion_cost = (2, 8) if is_half_rate else (64, 64)  # in FP32 instructions
    costs = [(index, code.weights[index] * arithmetic_cost) for index in arithmetic]
    costs += [(index, code.weights[index] * conversion_cost) for index in conversions]
    total = sum(cost for _, cost in costs)
    if (share := total / (code.total_cost + total)) < 0.04:
        return None
    detail = Message(
        "cuda.fp64", count=len(arithmetic), conversions=len(float_conversions), is_half_rate=is_half_rate
    )
    return code.create_finding("fp64", share, costs, detail, Evidence("fp64_instructions", len(arithmetic)))


def check_special_functions(code: KernelCode) -> RankedFinding | None:
    calls = {}
    for index in code.select_indices("FMUL", "FFMA", "FSETP", "IADD3", "IADD", "VIADD"):
        for operand in _FUNCTIONS_BY_CONSTANT.keys() & code.instructions[index].operands:
            calls[index] = _FUNCTIONS_BY_CONSTANT[operand]
    for index in code.select_indices("CALL"):
        for pattern, function in _FUNCTIONS_BY_CALLEE.items():
            if pattern.search(code.instructions[index].callee or ""):
                calls[index] = function
    costs = {index: code.weights[index] * cost for index, (_, cost) in calls.items()}
    saving = code.estimate_saving(sum(costs.values()))
    # Near the memory limit, long sequences still delay the next loads. That of `expf` is short.
    long_cost = sum(cost / (2 if calls[index][0] == "expf" else 1) for index, cost in costs.items())
    if saving < _MIN_SAVING and long_cost < 0.35 * code.total_cost:
        return None
    by_function: dict[str, float] = defaultdict(float)
    for index, (name, _) in calls.items():
        by_function[name] += costs[index]
    functions = sorted(by_function, key=lambda name: -by_function[name])
    share = min(sum(costs.values()) / code.instruction_weight, 0.9)
    return code.create_finding(
        "special_functions",
        saving,
        costs.items(),
        Message("cuda.special_functions", functions=functions, share=share),
        Evidence("instruction_share", 100 * share, "%"),
        change=Message("cuda.intrinsics_fix", functions=functions),
    )


def check_integer_division(code: KernelCode) -> RankedFinding | None:
    """A quotient is the high product of the dividend and a reciprocal, refined from an F2I by another."""
    if not _has_integer_division(code):
        return None
    products = [i for i in code.select_indices("IMAD") if code.instructions[i].opcode == "IMAD.HI.U32"]
    reciprocals = {
        index
        for index in products
        if any(code.instructions[producer].base_opcode == "F2I" for producer in _list_producers(code, index))
    }
    quotients = [
        i for i in products if i not in reciprocals and reciprocals.intersection(_list_producers(code, i))
    ]
    costs = [(index, code.weights[index] * _INTEGER_DIVISION_COST) for index in (*quotients, *reciprocals)]
    # A 64-bit division tests the high halves, and calls a subroutine unless they are zero.
    calls = [
        i for i in code.select_indices("CALL") if re.search("_[su]64", code.instructions[i].callee or "")
    ]
    costs += [(index, code.weights[index] * _INTEGER_DIVISION_COST) for index in calls]
    saving = code.estimate_saving(total := sum(cost for _, cost in costs))
    depth = max(map(code.control_flow.get_depth, quotients), default=0)
    if saving < _MIN_SAVING or (not depth and len(quotients) < 3):
        return None
    share = min(total / code.instruction_weight, 0.9)
    return code.create_finding(
        "instruction_overhead",
        saving,
        costs,
        Message("cuda.integer_division", count=len(quotients), depth=depth, share=share),
        Evidence("instruction_share", 100 * share, "%"),
        change=Message("cuda.integer_division_fix"),
    )


def check_matrix_product(code: KernelCode) -> RankedFinding | None:
    """Find multiply-adds of two loaded values, each reused by the thread or shared between threads."""
    if not code.architecture.has_tensor_cores:
        return None
    loads = {access.index: access for access in code.global_accesses + code.shared_accesses}
    factors = {}
    for index in code.select_indices("FFMA", "HFMA2", "IDP"):
        if (left := _trace_factor(code, index, 1)) and (right := _trace_factor(code, index, 2)):
            is_loaded = all(
                item[0] in loads and item[0] not in code.stencil_indices for item in (left, right)
            )
            if is_loaded and (loads[left[0]].offsets or ()) != loads[right[0]].offsets:
                factors[index] = left, right
    use_counts = Counter(factor for pair in factors.values() for factor in pair)
    is_2d = any(code.instructions[i].operands[-1] == "SR_CTAID.Y" for i in code.select_indices("S2R", "S2UR"))
    is_2d = is_2d or _has_integer_division(code)  # of a linear index, into a row and a column
    get_depth, products = code.control_flow.get_depth, []
    for index, pair in factors.items():
        first, second = (loads[factor[0]] for factor in pair)
        is_outer_product = min(use_counts[factor] for factor in pair) >= 2
        is_broadcast = first.opcode == second.opcode and 0 in (first.stride, second.stride)
        # A thread keeps its row of one matrix in registers, and all threads read the other matrix.
        is_stationary = any(
            shared.stride == 0 and (use_counts[factor] >= 8 or get_depth(factor[0]) < get_depth(index))
            for shared, factor in ((first, pair[1]), (second, pair[0]))
        )
        if is_outer_product or is_stationary or (is_2d and is_broadcast and get_depth(index)):
            products.append(index)
    weight = code.sum_weights(products)
    min_share = 0.25 if code.select_indices(*OPCODE_CLASSES["tensor"]) else 0.1
    if weight < 32 or (share := weight / code.instruction_weight) < min_share:
        return None
    is_fp32 = not any(
        factor[2] or code.instructions[index].base_opcode != "FFMA"
        for index in products
        for factor in factors[index]
    )
    if is_fp32 and code.architecture.compute_capability < (8, 0):  # no TF32
        return None
    return code.create_finding(
        "no_tensor_cores",
        share / 2 if is_fp32 else 0.5 + share / 2,
        ((index, code.weights[index]) for index in products),
        Message("cuda.matrix_product", share=share, is_fp32=is_fp32),
        Evidence("instruction_share", 100 * share, "%"),
    )


def _list_producers(code: KernelCode, index: int) -> list[int]:
    registers = get_read_registers(code.instructions[index])
    return [producer for name in registers for producer in code.dataflow.find_producers(index, name)]


def _has_integer_division(code: KernelCode) -> bool:
    return any(
        code.instructions[index].opcode.endswith(".RP") for index in code.select_indices("I2F", "UI2F")
    )


def _trace_factor(code: KernelCode, index: int, position: int) -> tuple[int, str, int] | None:
    """Return the load behind an operand, the loaded register, and the last conversion's index or 0."""
    conversion, registers = 0, get_operand_registers(code.instructions[index], position)
    for _ in range(4):
        if len(registers) != 1 or not (producers := code.dataflow.find_producers(index, registers[0])):
            return None
        index = producers[-1]
        instruction = code.instructions[index]
        if instruction.base_opcode in ("LDS", "LDG"):
            return index, registers[0], conversion
        is_move = instruction.opcode.startswith(("MOV", "IMAD.MOV"))
        if (
            instruction.base_opcode not in _CONVERSIONS
            and not instruction.opcode.startswith("IMAD.U32")
            and not is_move
        ):
            return None
        conversion = conversion or (0 if is_move else index)
        registers = tuple(set(get_read_registers(instruction)))
    return None
