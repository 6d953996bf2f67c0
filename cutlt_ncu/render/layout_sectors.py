"""The renderer of `layout sectors`."""

from cutlt_ncu.hardware.architectures import SECTOR_BYTES
from cutlt_ncu.layout.sectors import SectorAnalysis
from cutlt_ncu.render.formats import Json

_FIX_TEMPLATES = {
    "stride": "Lanes are {stride_bytes:,} bytes apart. Assign consecutive elements to consecutive lanes: "
    "use threadIdx.x as the last index, use a structure of arrays, or stage through shared memory. "
    "Sectors with stride {fix.value}: {fix.sector_count}.",
    "width": "If each lane uses all of its {fix.value} bytes, load them as one vector.",
    "alignment": "The access is not sector-aligned. Make the offset and the row pitch multiples of "
    "{fix.value} elements. Sectors when aligned: {fix.sector_count}.",
    "block_x": "Each row of the block uses only part of a sector. Set blockDim.x to {fix.value}.",
}


def build_json(analysis: SectorAnalysis) -> Json:
    return {
        "sectors": analysis.access.sector_count,
        "ideal": analysis.access.ideal_sector_count,
        "used_bytes": analysis.access.used_bytes,
        "fixes": [
            {"kind": fix.kind, "value": fix.value, "sectors": fix.sector_count} for fix in analysis.fixes
        ],
    }


def render_markdown(analysis: SectorAnalysis, show_all: bool = False) -> str:
    access, count = analysis.access, analysis.access.sector_count
    stride_bytes, transferred_bytes = abs(access.stride) * access.dtype.size_bytes, count * SECTOR_BYTES
    parts = [
        f"# {'Coalesced' if access.is_coalesced else 'Uncoalesced'}: {count} sector{'s' * (count > 1)} "
        f"per request, against an ideal of {access.ideal_sector_count}",
        f"The warp uses {access.used_bytes:,} of the {transferred_bytes:,} bytes transferred "
        f"({access.used_bytes / transferred_bytes:.0%}). Computed, not measured.",
    ]
    if not access.is_coalesced:
        fixes = (
            _FIX_TEMPLATES[fix.kind].format(fix=fix, stride_bytes=stride_bytes) for fix in analysis.fixes
        )
        parts += [
            "\n".join(f"- {text}" for text in fixes),
            "If the kernel uses the rest of these sectors while they are cached, the speedup is small. "
            "`cutlt-ncu analyze` estimates it from a profile.",
        ]
    return "\n\n".join(parts)
