"""Each rule on true positives and on similar true negatives, with the real compiler."""

from pathlib import Path

import pytest

import cutlt_ncu

HALF, SINGLE, VECTOR = "f16[4096,4096]", "f32[4096,4096]", "f32[1048576]"
HALVES, SINGLES, VECTORS = f"{HALF} {HALF} {HALF}", f"{SINGLE} {SINGLE} {SINGLE}", f"{VECTOR} {VECTOR}"


@pytest.fixture
def inspect(kernels):
    def inspect_call(call, hints=None, **options):
        name, *args = call.split()
        kernel = getattr(kernels, name).replace_hints(**hints or {})
        return cutlt_ncu.inspect(kernel, args=args, **options).kernels[0]

    return inspect_call


@pytest.mark.parametrize(
    ("call", "cause", "marker", "change"),
    [
        (f"matmul {SINGLES} 64 64 16", "no_tensor_cores", "mma", "x.astype(ct.tfloat32), y.astype"),
        (f"matmul {HALVES} 16 16 16", "no_tensor_cores", "mma", "`tm=128`, `tn=128`: FFMA → HGMMA"),
        (f"matmul {SINGLES} 16 16 16", "no_tensor_cores", "mma", "tfloat32))`, with `tm=128`"),
        (f"matmul_silu {SINGLE} {SINGLE} f32[4096] {SINGLE} 32", "no_tensor_cores", "matmul", "FFMA → HMMA"),
        (f"matmul_by_sum {SINGLES}", "no_tensor_cores", "by_sum", "ct.mma"),
        (f"matmul {HALVES} 128 256 64", "register_spill", "mma", "`num_worker_warps=8`: spills"),
        (f"matmul f16[4096,1001] f16[1001,4096] {HALF} 64 64 32", "narrow_access", "load_a", "16-bit → TMA"),
        ("double_2d f16[4096,1001] f16[4096,1001] 16 128", "narrow_access", "load_2d", "to 1008 elements"),
        ("double_2d f32[100000,3] f32[100000,3] 256 4", "narrow_access", "load_2d", "adds too much traffic"),
        (f"double {VECTORS} 16", "narrow_access", "load_1d", "`tile=1024`: loads 32-bit → 128-bit"),
        (f"double_by_global {VECTORS}", "narrow_access", "global", "`TILE=1024`"),
        (f"matmul_by_gather {HALVES} 64", "narrow_access", "gather_a", "ct.load"),
        (f"double_by_mask {VECTORS} 5 1024", "narrow_access", "mask", "ct.load"),
        (f"double_by_flat_index {HALF} f16[16777216] 1024", "narrow_access", "flat", "ct.load"),
        (f"double_2d {SINGLE} {SINGLE} 1024 1", "uncoalesced_global", "load_2d", "`rows=32`, `columns=32`"),
        (f"double_2d {SINGLE} {SINGLE} 512 2", "uncoalesced_global", "load_2d", "`rows=32`, `columns=32`"),
        (f"double {VECTOR}.strides(2) {VECTOR} 1024", "uncoalesced_global", "load_1d", "contiguous"),
        (f"softmax {SINGLE} {SINGLE} 4096", "special_functions", "exp", "weights = ct.truediv(weights, "),
        (f"softmax {HALF} {HALF} 4096", "special_functions", "exp", ": instructions "),
        ("double f64[1048576] f64[1048576] 1024", "fp64", "add", "Pass `x, y` as float32"),
        (f"square_in_double {VECTORS} 1024", "fp64", "widen", ".astype(ct.float32)  # widen"),
    ],
)
def test_finding_has_its_line_and_change(inspect, call, cause, marker, change):
    (finding,) = inspect(call).findings
    assert finding.cause == cause
    assert finding.location.text.endswith(f"# {marker}")
    assert change in finding.change
    assert finding.speedup is None


@pytest.mark.parametrize(
    "call",
    [
        f"matmul {HALVES} 128 128 64",  # 255 registers
        "matmul f16[1000,1000] f16[1000,1000] f16[1000,1000] 64 64 64",  # unaligned extents; uses TMA
        f"matmul_silu {HALF} {HALF} f16[4096] {HALF} 128",  # a narrow bias, and exp outside the loop
        f"stencil {VECTORS} 1024",
        f"lookup f32[1000] i32[1048576] {VECTOR} 1024",
        f"divide {VECTORS} {VECTOR} 1024",  # one divide in a memory-bound kernel
        f"normalize {SINGLE} {SINGLE} 1e-5 4096",  # one square root per row
        f"double_2d {SINGLE} {SINGLE} 1 1024",
        f"double_2d {SINGLE}.T {SINGLE}.T 1024 1",
        "double f32[1] f32[1] 1",
        f"gram_of_list [{HALF},f16[64,64]] {HALF} 64",
    ],
)
def test_no_false_positive(inspect, call):
    assert inspect(call).findings == ()


@pytest.mark.parametrize(
    ("call", "unchecked"),
    [
        (f"double {VECTORS} 1024", set()),
        (f"double_by_gather {VECTORS} 1024", set()),
        (f"lookup f32[1000] i32[1048576] {VECTOR} 1024", {"narrow_access", "uncoalesced_global"}),
        (f"double_2d {SINGLE} {SINGLE} 256 4", {"uncoalesced_global"}),  # half of each sector
        (f"take_logarithm {VECTORS} 1024", {"special_functions"}),
    ],
)
def test_cause_is_ruled_out_only_if_its_rule_covers_the_kernel(inspect, call, unchecked):
    kernel = inspect(call, grid=4096)
    assert kernel.findings == ()
    assert {"narrow_access", "uncoalesced_global", "special_functions", "small_grid"} - set(
        kernel.ruled_out
    ) == unchecked


def test_wide_gather_and_warp_level_mma_are_notes(inspect):
    gather, matmul = (
        inspect(f"double_by_gather {VECTORS} 1024"),
        inspect("matmul f16[32,4096] f16[4096,4096] f16[32,4096] 32 32 32"),
    )
    assert gather.findings == matmul.findings == ()
    assert "no wider" in gather.notes[0]
    assert "HMMA" in matmul.notes[0]


def test_ignored_occupancy_hint_is_noted(inspect):
    assert (
        "did not meet `occupancy=8`"
        in inspect(f"matmul {HALVES} 128 128 64", hints={"occupancy": 8}).notes[0]
    )


def test_findings_are_sorted_by_severity_and_can_share_a_fix(inspect):
    first, second = inspect(f"matmul {SINGLES} 64 64 32").findings
    assert (first.cause, second.cause) == ("no_tensor_cores", "register_spill")
    assert second.change.code == "inspect.shared_fix"


def test_whole_row_tile_is_not_resized(inspect):
    finding = inspect("softmax f32[4096,32] f32[4096,32] 32").findings[0]
    assert finding.change.code == "inspect_rules.small_tile_fix"


def test_small_grid(inspect):
    call = "matmul f16[1024,512] f16[512,512] f16[1024,512] 128 128 64"
    (finding,) = inspect(call, grid=(8, 4)).findings
    assert (finding.cause, "blocks 32 → 128" in finding.change) == ("small_grid", True)
    assert inspect(call, grid=(8, 4), sms=32).findings == ()


def test_small_grid_is_ruled_out_only_by_a_full_wave(inspect):
    kernels = [inspect(f"double {VECTORS} 1024", grid=grid) for grid in (None, 256, 4096)]
    assert [(kernel.findings, "small_grid" in kernel.ruled_out) for kernel in kernels] == [
        ((), False),
        ((), False),
        ((), True),
    ]


def test_small_matmul_gets_split_k_advice(inspect):
    (finding,) = inspect("matmul f16[256,8192] f16[8192,256] f16[256,256] 128 128 64", grid=(2, 2)).findings
    assert "matmul_splitk" in finding.change


def test_grid_that_is_not_one_block_per_tile_gets_no_tile_advice(inspect):
    (finding,) = inspect(f"double {VECTORS} 1024", grid=8).findings
    assert finding.change.code == "inspect_rules.small_grid_fix"


def test_fixes_do_not_modify_the_kernel_or_its_file(inspect, kernels):
    source = Path(kernels.__file__).read_bytes()
    for call in f"double_by_global {VECTORS}", f"square_in_double {VECTORS} 1024":
        before = inspect(call, fixes=False)
        assert inspect(call).findings[0].change.code == "inspect.compiled_fix"
        assert inspect(call, fixes=False) == before
    assert (kernels.TILE, Path(kernels.__file__).read_bytes()) == (16, source)


def test_fixes_false_reports_no_compiled_fix(inspect):
    (finding,) = inspect(f"double {VECTORS} 16", fixes=False).findings
    assert finding.change.code == "inspect_rules.small_tile_fix"
