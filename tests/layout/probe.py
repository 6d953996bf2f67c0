"""One kernel with a single shared-memory load per case. Running this module launches them on a GPU."""

from cutlt_ncu.hardware.dtypes import DTYPES
from cutlt_ncu.layout.access import parse_access
from cutlt_ncu.layout.tile import parse_tile

# tile, dtype, padding, swizzle, access
CASES = [
    ("32x32", "f32", 0, None, "column"),
    ("32x32", "f64", 0, None, "row"),
    ("32x32", "f64", 0, None, "column"),
    ("32x32", "f64", 1, None, "column"),
    ("32x32", "f32", 0, None, "row:16"),
    ("32x32", "f32", 0, None, "column:16"),
    ("32x32", "f32", 4, None, "column:16"),
    ("128x32", "f16", 8, None, "row:16"),
    ("1024", "f32", 0, None, "((2,16),4):((0,4),1)"),
    ("1024", "f32", 0, None, "((2,2,8),4):((4,0,8),1)"),
    ("1024", "f32", 0, None, "((8,4),4):((4,0),1)"),
    ("128x64", "f16", 0, None, "ldmatrix.x1"),
    ("128x64", "f16", 0, None, "ldmatrix.x2"),
    ("128x64", "f16", 0, None, "ldmatrix.x4"),
    ("128x64", "f16", 8, None, "ldmatrix.x4"),
    ("128x64", "f16", 0, "3,3,3", "ldmatrix.x4"),
    ("128x32", "f16", 0, None, "ldmatrix.x4"),
    ("128x32", "f16", 0, "2,3,3", "ldmatrix.x4"),
]

SOURCE = """
extern "C" __global__ void probe(const unsigned* offsets, unsigned* out) {
    __shared__ __align__(128) char tile[32768];
    unsigned address = (unsigned)__cvta_generic_to_shared(tile) + offsets[threadIdx.x];
    unsigned a = 0, b = 0, c = 0, d = 0;
    asm volatile("INSTRUCTION, [%4];" : "+r"(a), "+r"(b), "+r"(c), "+r"(d) : "r"(address));
    out[threadIdx.x] = a ^ b ^ c ^ d;
}
"""


def build_probe(case):
    """Return the tile, the access, the kernel source and each lane's byte offset in the first request."""
    shape, dtype, padding, swizzle, name = case
    tile = parse_tile(shape, DTYPES[dtype], padding, swizzle)
    access = parse_access(name, tile)
    request = access.requests[0]
    if access.is_ldmatrix:
        count = len(request) // 8
        opcode = f"ldmatrix.sync.aligned.m8n8.x{count}.shared.b16"
    else:
        count = access.width // 4
        opcode = "ld.volatile.shared" + (f".v{count}" if count > 1 else "") + ".b32"
    registers = ", ".join(f"%{index}" for index in range(count))
    offsets = [tile.map_offset(request[lane % len(request)]) * tile.dtype.size_bytes for lane in range(32)]
    return tile, access, SOURCE.replace("INSTRUCTION", f"{opcode} {{{registers}}}"), offsets


if __name__ == "__main__":
    import cupy

    for _, _, source, offsets in map(build_probe, CASES):
        arguments = cupy.asarray(offsets, dtype="uint32"), cupy.empty(32, dtype="uint32")
        cupy.RawKernel(source, "probe")((1,), (32,), arguments)
    cupy.cuda.Device().synchronize()
