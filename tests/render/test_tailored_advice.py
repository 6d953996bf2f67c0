"""The advice fits the kernel's class and what the kernel already does."""

import itertools
import random
from dataclasses import replace
from typing import get_args

import pytest

from cutlt_ncu.diagnose.causes import CAUSES
from cutlt_ncu.diagnose.implementation import decode_stage_count, decode_tile_shape
from cutlt_ncu.model import Diagnosis, Finding, Language, Location, Message, Resources
from cutlt_ncu.model.analysis import KernelClass, KernelFacts
from cutlt_ncu.render.advice import select_fix
from tests.synthetic import METRICS_BY_CAUSE, analyze_launches, build_launch, diagnose_launch, render_analysis

CUTLASS_2 = (
    "void cutlass::Kernel<Gemm<MmaMultistage<GemmShape<(int)64, (int)128, (int)32>, "
    "MmaPolicy<GemmShape<(int)32, (int)32, (int)32>>, (int)4, "
    "(cutlass::gemm::SharedMemoryClearOption)0>>>(T1::Params)"
)
CUTLASS_3 = (
    "void cutlass::device_kernel<GemmUniversal<CollectiveMma<MainloopSm90TmaGmmaWarpSpecialized<5, "
    "cute::tuple<cute::C<2>, cute::C<1>, cute::C<1>>>, "
    "cute::tuple<cute::C<128>, cute::C<256>, cute::C<64>>>>>"
)


def get_fix(cause, kernel_class, facts=None, *, detail=None, change=None, line=None, **fields):
    facts = KernelFacts(**{"uses_mma": kernel_class == "tensor_pipeline"} | (facts or {}))
    kernel = Diagnosis("kernel", "cuda", None, True, Resources(), kernel_class=kernel_class, facts=facts)
    location = line and Location("a.cu", 1, line)
    finding = Finding(cause, detail or Message(f"{cause}.any"), change=change, location=location)
    return select_fix(finding, replace(kernel, **{"compute_capability": (9, 0)} | fields))


def iter_tailored_fixes():
    """Yield (language, fix) for every cause, class and language, with seeded random facts."""
    generator = random.Random(1)
    choices = {
        "copy_method": (None, "tma", "cp.async", "registers"),
        "blocks_per_sm": (None, 1, 3),
        "register_tile_edge": (None, 2, 8),
        "tile_shape": (None, (64, 64)),
        "stage_count": (None, 3),
        **dict.fromkeys(("uses_shared", "uses_shuffles", "uses_exp"), (None, False, True)),
    }
    classes = (*get_args(KernelClass), None)
    for cause, kernel_class, language, _ in itertools.product(CAUSES, classes, get_args(Language), range(4)):
        fields = {
            "language": language,
            "signature": generator.choice((None, CUTLASS_2)),
            "compute_capability": generator.choice((None, (7, 5), (9, 0))),
            "resources": generator.choice((Resources(), Resources(64, 50_000, threads=256))),
            "metrics": generator.choice(({}, {"limit_shared": 1}, {"limit_registers": 3})),
            "detail": Message(f"{cause}.{generator.choice(('any', 'through_l2'))}"),
        }
        facts = {name: generator.choice(values) for name, values in choices.items()}
        yield language, get_fix(cause, kernel_class, facts, **fields)


def test_every_combination_gives_a_complete_sentence_in_the_kernels_language():
    for language, fix in iter_tailored_fixes():
        assert fix.text.endswith("."), fix.text
        assert "None" not in fix.text
        assert language == "cuda" or not any(word in str(fix) for word in ("```cuda", "threadIdx", "__shfl"))


@pytest.mark.parametrize(
    ("cause", "kernel_class", "facts", "expected", "unexpected"),
    [
        ("low_reuse", "register_tiled_product", {"register_tile_edge": 8}, "8×8 already", "4×4"),
        ("low_reuse", "register_tiled_product", {"register_tile_edge": 4}, "Enlarge that to 8×8", "```"),
        ("low_reuse", "shared_tiled_product", {}, "acc[4][4]", "Stage"),
        ("low_reuse", "instruction_bound", {"uses_shared": True}, "__shfl_xor_sync", "```"),
        ("low_reuse", "row_reduction", {}, "each row once", "```"),
        ("low_reuse", "tensor_pipeline", {"uses_exp": True}, "query rows", "```"),
        ("memory_latency", "tensor_pipeline", {"copy_method": "tma"}, "TMA already", "async"),
        ("memory_latency", "tensor_pipeline", {"copy_method": "cp.async"}, "wait_group", "```"),
        ("memory_latency", "register_tiled_product", {}, "cp.async", "out["),
        ("narrow_access", "register_tiled_product", {}, "Fill the tiles", "quarter"),
        ("barrier", "row_reduction", {"uses_shuffles": True}, "shuffles already", "```"),
        ("barrier", "tensor_pipeline", {}, "K step", "shfl"),
        ("bank_conflicts", "tensor_pipeline", {}, "by 16 bytes", "32 + 1"),
        ("small_grid", "shared_tiled_product", {}, "split K", "```"),
        ("uncoalesced_global", "matrix_vector", {}, "each row to a warp", "```"),
        ("uncoalesced_global", "matrix_vector", {"uses_shuffles": True}, "Interleave", "by shuffles"),
        ("small_grid", "row_reduction", {}, "each row a whole block", "atomicAdd"),
        ("no_tensor_cores", "shared_tiled_product", {"operand_bits": 8}, "8-bit", "half"),
        ("fp64", "streaming", {"python_dsl": "cute"}, "float", "```"),
    ],
)
def test_fix_fits(cause, kernel_class, facts, expected, unexpected):
    fix = str(get_fix(cause, kernel_class, facts))
    assert expected in fix
    assert unexpected not in fix


def test_features_that_the_gpu_lacks_are_not_advised():
    assert "async" not in str(get_fix("memory_latency", "shared_tiled_product", compute_capability=(7, 5)))
    assert "TF32" not in str(get_fix("no_tensor_cores", "shared_tiled_product", compute_capability=(7, 5)))


def test_occupancy_target_exceeds_the_resident_blocks():
    fix = get_fix(
        "occupancy",
        "tensor_pipeline",
        {"copy_method": "tma", "blocks_per_sm": 3},
        change=Message("occupancy.add_warpgroup"),
        resources=Resources(shared_bytes=72 * 1024, threads=128),
        metrics={"limit_shared": 3, "limit_registers": 5},
    )
    assert fix.text.startswith("To fit 4 blocks per SM, reduce shared memory to 56 KiB")


def test_carveout_is_not_mistaken_for_the_shared_memory_limit():
    resources, metrics = Resources(shared_bytes=8192, threads=256), {"limit_shared": 1, "limit_registers": 1}
    fix = get_fix(
        "occupancy", "register_tiled_product", {"blocks_per_sm": 1}, resources=resources, metrics=metrics
    )
    assert fix.text == "To fit 2 blocks per SM, reduce registers to 128 per thread, without spills."


def test_exp2_is_not_advised_on_a_line_that_calls_it():
    fix = get_fix("special_functions", "row_reduction", line="p = tl.math.exp2(s - m)", language="triton")
    assert "exp2" not in str(fix)
    assert "exp2" in str(get_fix("special_functions", "row_reduction", line="tl.exp(s)", language="triton"))


@pytest.mark.parametrize(
    ("signature", "shape", "stage_count"),
    [
        (CUTLASS_2, (64, 128, 32), 4),
        (CUTLASS_3, (128, 256, 64), 5),
        ("cutlass_80_tensorop_s1688gemm_256x64_16x6_nn_align4", (256, 64, 16), 6),
        ("sm80_xmma_gemm_f16f16_tn_n_tilesize96x64x32_stage3_warpsize2x2x1_tensor16x8x16", (96, 64, 32), 3),
        ("nvjet_hsh_192x128_64x5_2x1_v_bz_TNT", (192, 128, 64), 5),
        ("ampere_fp16_s16816gemm_fp16_64x128_ldg8_f2f_stages_64x3_nn", (64, 128), 3),
        ("volta_sgemm_32x128_tn", (32, 128), None),
        ("at::native::reduce_kernel<512, 1>", None, None),
    ],
)
def test_tile_shape_and_stage_count(signature, shape, stage_count):
    assert (decode_tile_shape(signature), decode_stage_count(signature)) == (shape, stage_count)


def test_cutlass_kernel_is_advised_by_its_tile():
    result = analyze_launches(build_launch(**METRICS_BY_CAUSE["small_grid"], fields={"signature": CUTLASS_2}))
    answer = render_analysis(result, "markdown")
    assert "tile 64×128×32, 4 stages" in answer
    assert "at least 100 blocks" in answer
    assert "too small" not in answer
    assert "For source lines" not in answer


def test_facts_come_from_the_opcodes():
    facts = diagnose_launch(**METRICS_BY_CAUSE["no_tensor_cores"] | {"static_shared": 8192}).facts
    assert (facts.register_tile_edge, facts.shared_load_bits, facts.copy_method) == (8, 128, None)
    assert diagnose_launch(opcodes={"HGMMA.64x64x16": 9, "UTMALDG.2D": 1}).facts.copy_method == "tma"


@pytest.mark.parametrize(
    ("signature", "expected"),
    [("kernel_cutlass_copy_0", "CUTE_DSL_LINEINFO=1"), ("_scale_rows", "For source lines, analyze")],
)
def test_python_kernels_get_no_cuda_cpp(signature, expected):
    fields = {"signature": signature, "block": (256, 1, 1)}
    answer = render_analysis(
        analyze_launches(build_launch(**METRICS_BY_CAUSE["uncoalesced_global"], fields=fields)), "markdown"
    )
    assert expected in answer
    assert "```cuda" not in answer
    assert "-lineinfo" not in answer


def test_lambda_instances_have_distinct_labels():
    signatures = [f"void run<main()::[lambda(int) (instance {number})]>()" for number in (2, 7)]
    launches = [
        build_launch("run", index, fields={"signature": text}) for index, text in enumerate(signatures)
    ]
    assert "`run` (`instance 7`)" in render_analysis(analyze_launches(*launches), "markdown")


def test_block_along_y_is_not_told_to_use_thread_index_x():
    assert "`threadIdx.y`" in get_fix("uncoalesced_global", "streaming", block=(1, 128, 1)).text


def test_latency_bound_answer_states_the_upper_bound():
    answer = render_analysis(analyze_launches(build_launch(**METRICS_BY_CAUSE["memory_latency"])), "markdown")
    assert "would raise the speedup to at most 4.5×" in answer  # DRAM at 20% of peak, of an attainable 90%
