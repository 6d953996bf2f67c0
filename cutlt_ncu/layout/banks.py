"""The bank conflicts of an access to a padded or swizzled tile."""

from math import inf

from cutlt_ncu.hardware.banks import RequestCost, compute_request_cost
from cutlt_ncu.layout.access import TileAccess
from cutlt_ncu.layout.tile import SharedTile


def find_worst_request(access: TileAccess, tile: SharedTile, excess_limit: float = inf) -> RequestCost | None:
    """Return the request with the most excess wavefronts.

    Return None if `tile` splits or misaligns a vector, or a request's excess reaches `excess_limit`.
    """
    element_bytes = tile.dtype.size_bytes
    length = access.width // element_bytes
    worst = None
    for request in access.requests:
        starts = [tile.map_offset(offset) for offset in request] if tile.padding or tile.swizzle else request
        if length > 1 and any(
            start % length or tile.map_offset(offset + length - 1) != start + length - 1
            for offset, start in zip(request, starts, strict=True)
        ):
            return None
        offsets = [start * element_bytes for start in starts]
        cost = compute_request_cost(offsets, access.width, can_pair_lanes=not access.is_ldmatrix)
        if cost.excess_wavefronts >= excess_limit:
            return None
        if worst is None or cost.excess_wavefronts > worst.excess_wavefronts:
            worst = cost
    return worst
