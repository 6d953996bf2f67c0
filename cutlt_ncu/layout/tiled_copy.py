"""Derive the tiled copy that loads an MMA operand, and verify it against a model of ldmatrix."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tensor_layouts import (
    CopyAtom,
    Layout,
    coalesce,
    compose,
    mode,
    right_inverse,
    size,
    upcast,
    zipped_divide,
)

from cutlt_ncu.errors import CheckError
from cutlt_ncu.hardware.architectures import LDMATRIX_ROW_COUNT, WARP_SIZE
from cutlt_ncu.layout.atoms import (
    REGISTER_BITS,
    MmaOperand,
    check_compatibility,
    count_matrices,
    is_transposed,
)
from cutlt_ncu.layout.notation import list_offsets

Coordinate = tuple[int, int]  # (row, k)
Groups = Sequence[Sequence[Coordinate]]  # one group per ldmatrix instruction


@dataclass(frozen=True)
class LaneCoordinates:
    sources: Groups  # the 16 bytes at the address that the lane supplies
    destinations: Groups  # the elements that it receives, in register order

    @property
    def fragment(self) -> list[Coordinate]:
        return [coordinate for group in self.destinations for coordinate in group]


@dataclass(frozen=True)
class TiledCopy:
    operand: MmaOperand
    atom: CopyAtom = field(repr=False)
    major_axis: str  # the axis along which shared memory must be contiguous
    address_lane_count: int  # the hardware ignores the addresses of later lanes
    layouts: dict[str, Layout]  # keyed by their names in CuTe code
    lanes: Sequence[LaneCoordinates] = field(repr=False)
    verified_counts: dict[str, int]
    selected_lanes: Sequence[int] = ()


def derive_tiled_copy(operand: MmaOperand, atom: CopyAtom, major: str | None = None) -> TiledCopy:
    check_compatibility(operand, atom, major)
    row_count, k_extent = operand.shape
    source = upcast(atom.src_layout_bits, operand.element_bits)
    destination = upcast(atom.dst_layout_bits, operand.element_bits)
    to_reference = right_inverse(destination)  # an ldmatrix atom's reference layout is its destination

    # The MMA's thread-value layout, repeated over the tile: (lane, (value, (rest M or N, rest K))).
    by_mma = zipped_divide(Layout(operand.shape), tuple(Layout(extent, 1) for extent in operand.atom_shape))
    mma_tv = compose(mode(by_mma, 0), operand.atom_tv)
    tiled_tv = _join_modes(mode(mma_tv, 0), _join_modes(mode(mma_tv, 1), mode(by_mma, 1)))

    # The same values, partitioned into ldmatrix instructions: (lane, (value, group)).
    atom_values = Layout(size(mode(destination, 1)), 1)
    by_copy = zipped_divide(tiled_tv, (Layout(WARP_SIZE, 1), atom_values))

    def group_values(atom_layout: Layout) -> Layout:
        copy_tv = compose(mode(by_copy, 0), compose(to_reference, atom_layout))
        values = _join_modes(coalesce(mode(copy_tv, 1)), coalesce(mode(mode(by_copy, 1), 1)))
        return _join_modes(coalesce(mode(copy_tv, 0)), values)

    source_tv, destination_tv = group_values(source), group_values(destination)
    shared = Layout(operand.shape, (1, row_count) if is_transposed(atom) else (k_extent, 1))
    unit, name = Layout(1, 0), operand.name
    compact = Layout((mode(mma_tv, 1).shape, *mode(by_mma, 1).shape))
    fragment = _join_modes(mode(compact, 0), coalesce(mode(compact, 1)), coalesce(mode(compact, 2)))
    layouts = {
        f"s{name}": shared,
        "AtomLayoutSrc": source,
        "AtomLayoutDst": destination,
        "AtomLayoutRef": destination,
        "DstToRef": compose(to_reference, destination),
        "TiledLayout_TV": tiled_tv,
        "Source grouped TV": source_tv,
        "Destination grouped TV": destination_tv,
        f"tCr{name}": fragment,
        f"tXs{name}": _join_modes(compose(shared, mode(source_tv, 1)), unit, unit),
        f"tXr{name}": _join_modes(zipped_divide(Layout(size(fragment), 1), atom_values), unit, unit),
    }
    lanes = list(
        map(LaneCoordinates, *(_list_coordinates(tv, row_count) for tv in (source_tv, destination_tv)))
    )
    expected = [[item for group in lane for item in group] for lane in _list_coordinates(tiled_tv, row_count)]
    counts = verify_copy(lanes, expected, atom, operand.element_bits)
    major_axis = operand.row_axis if is_transposed(atom) else "K"
    return TiledCopy(
        operand, atom, major_axis, LDMATRIX_ROW_COUNT * count_matrices(atom), layouts, lanes, counts
    )


def verify_copy(
    lanes: Sequence[LaneCoordinates], expected: Groups, atom: CopyAtom, bits: int
) -> dict[str, int]:
    """Simulate ldmatrix on `bits`-bit elements from the lanes' addresses. Count the verified coordinates."""
    transposed, per_register = is_transposed(atom), REGISTER_BITS // bits
    address_lane_count = LDMATRIX_ROW_COUNT * count_matrices(atom)
    counts = {"destination": 0, "source": 0}

    def read_row(lane_index: int, group: int) -> list[Coordinate]:
        row, k = lanes[lane_index].sources[group][0]
        return [(row + i, k) if transposed else (row, k + i) for i in range(4 * per_register)]

    for lane_index, lane in enumerate(lanes):
        actual: list[Coordinate] = []
        quad, quad_lane = divmod(lane_index, 4)
        for group, source in enumerate(lane.sources):
            if list(source) != read_row(lane_index % address_lane_count, group):
                raise CheckError(f"Source group {group} of lane {lane_index} is not the row ldmatrix reads.")
            counts["source"] += len(source)
            for first_lane in range(0, address_lane_count, LDMATRIX_ROW_COUNT):
                if transposed:
                    actual += [read_row(first_lane + 2 * quad_lane + i, group)[quad] for i in range(2)]
                else:
                    actual += read_row(first_lane + quad, group)[quad_lane * per_register :][:per_register]
        if not actual == lane.fragment == list(expected[lane_index]):
            raise CheckError(f"{atom.name} does not load the MMA fragment of lane {lane_index}.")
        counts["destination"] += len(actual)
    return counts


def _list_coordinates(layout: Layout, row_count: int) -> list[Groups]:
    """Return each lane's coordinates by group, for a `layout` of (lane, (value, group))."""
    values, groups = (list_offsets(mode(mode(layout, 1), index)) for index in range(2))
    return [
        [[divmod(lane + group + value, row_count)[::-1] for value in values] for group in groups]
        for lane in list_offsets(mode(layout, 0))
    ]


def _join_modes(*modes: Layout) -> Layout:
    return Layout(tuple(layout.shape for layout in modes), tuple(layout.stride for layout in modes))
