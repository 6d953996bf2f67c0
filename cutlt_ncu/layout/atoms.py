"""CuTe's MMA and ldmatrix atoms by name, and their compatibility."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

from tensor_layouts import CopyAtom, Layout, MMAAtom, atoms_nv, mode, size

from cutlt_ncu.errors import InputError
from cutlt_ncu.hardware.architectures import WARP_SIZE

REGISTER_BITS = 32
MMA_ATOMS = {name: atom for name, atom in vars(atoms_nv).items() if re.match(r"SM(75|80|89)_\d.*_TN", name)}
COPY_ATOMS = {name: atom for name, atom in vars(atoms_nv).items() if "_LDSM_" in name}
ShapeMnk = tuple[int, int, int]


@dataclass(frozen=True)
class MmaOperand:
    """Operand A (M×K) or B (N×K) of one MMA instruction, repeated over a warp's tile."""

    mma_name: str
    name: str
    element_bits: int
    atom_tv: Layout  # (lane, value) -> row + rows * k, within one instruction
    atom_mnk: ShapeMnk
    tile_mnk: ShapeMnk

    @property
    def row_axis(self) -> str:
        return "M" if self.name == "A" else "N"

    @property
    def atom_shape(self) -> tuple[int, int]:
        return self.atom_mnk["AB".index(self.name)], self.atom_mnk[2]

    @property
    def shape(self) -> tuple[int, int]:
        return self.tile_mnk["AB".index(self.name)], self.tile_mnk[2]

    @property
    def registers_per_lane(self) -> int:
        return self.shape[0] * self.shape[1] * self.element_bits // (WARP_SIZE * REGISTER_BITS)


def get_operand(mma_name: str, operand_name: str, tile: str | None = None) -> MmaOperand:
    # Signedness, saturation and the bit operation change the instruction, but not its layouts.
    key = re.sub(r"U([48])", r"S\1", mma_name).removesuffix("_SATURATE").replace("ANDPOPC", "XORPOPC")
    if key not in MMA_ATOMS:
        closest = ", ".join(get_close_matches(mma_name, MMA_ATOMS, n=3, cutoff=0))
        raise InputError(f"--mma: unsupported atom {mma_name!r}.\nThe closest names are {closest}.")
    atom: MMAAtom = MMA_ATOMS[key]
    layout = atom.a_layout if operand_name == "A" else atom.b_layout
    if key == "SM80_16x8x32_S32S4S4S32_TN" and operand_name == "B":
        # In tensor-layouts this layout is not injective. PTX specifies the fragment of m8n8k32.
        layout = atoms_nv.SM80_8x8x32_S32S4S4S32_TN.b_layout
    ptx_type = atom.ptx.partition(".row.col.")[2].split(".")[1]
    element_bits = 8 if ptx_type.startswith("e") else int(ptx_type.lstrip("bfstu"))
    tile_mnk = atom.shape_mnk if tile is None else _parse_warp_tile(tile, atom.shape_mnk)
    return MmaOperand(mma_name, operand_name, element_bits, layout, atom.shape_mnk, tile_mnk)


def get_copy_atom(name: str) -> CopyAtom:
    if name not in COPY_ATOMS:
        raise InputError(f"--copy: unsupported atom {name!r}.\nUse one of {', '.join(COPY_ATOMS)}.")
    return COPY_ATOMS[name]


def count_matrices(atom: CopyAtom) -> int:
    """Return the number of 8×8 matrices that `atom` loads, which is also its registers per lane."""
    return int(size(mode(atom.dst_layout_bits, 1))) // REGISTER_BITS


def is_transposed(atom: CopyAtom) -> bool:
    return bool(atom.name.endswith("_T"))


def check_compatibility(operand: MmaOperand, atom: CopyAtom, major: str | None = None) -> None:
    """Raise InputError if `atom` cannot load `operand`. `major` is the contiguous axis: "k", "mn" or None."""
    prefix = f"{atom.name} cannot load operand {operand.name} of {operand.mma_name}"
    bits, transposed, matrix_count = operand.element_bits, is_transposed(atom), count_matrices(atom)
    if bits > REGISTER_BITS:
        raise InputError(
            f"{prefix}: ldmatrix distributes 32-bit words, which would split every {bits}-bit element "
            "between two lanes.\nUse ordinary loads (UniversalCopy<double>)."
        )
    if transposed and bits != 16:
        raise InputError(
            f"{prefix}: .trans transposes 16-bit units, and the elements have {bits} bits.\n"
            f"Store the tile K-major and use {_find_widest_atom(operand, transposed=False)}."
        )
    if major and transposed != (major == "mn"):
        expected, actual = (operand.row_axis, "K") if transposed else ("K", operand.row_axis)
        alternative = (
            f", or use {_find_widest_atom(operand, transposed=not transposed)}" if bits == 16 else ""
        )
        raise InputError(
            f"{prefix} with --major {major}: each lane reads 16 contiguous bytes along {expected}, and the "
            f"tile is contiguous along {actual}.\nStore the tile {expected}-major{alternative}."
        )
    if operand.registers_per_lane % matrix_count:
        mnk = list(operand.tile_mnk)
        mnk["AB".index(operand.name)] *= 4 if operand.registers_per_lane * 2 % matrix_count else 2
        m, n, k = mnk
        smaller_atom = _find_widest_atom(operand, transposed=transposed)
        raise InputError(
            f"{prefix}: it writes {matrix_count} registers per lane, and the operand has "
            f"{operand.registers_per_lane}.\nUse {smaller_atom}, or load several fragments at once: "
            f"--tile {m}x{n}x{k} (in CuTe, make_tiled_mma with Tile<_{m},_{n},_{k}>)."
        )


def _find_widest_atom(operand: MmaOperand, *, transposed: bool) -> str:
    compatible = [
        atom
        for atom in COPY_ATOMS.values()
        if is_transposed(atom) == transposed and operand.registers_per_lane % count_matrices(atom) == 0
    ]
    return str(max(compatible, key=count_matrices).name)


def _parse_warp_tile(text: str, atom_mnk: ShapeMnk) -> ShapeMnk:
    if match := re.fullmatch(r"(\d+)x(\d+)x(\d+)", text):
        m, n, k = map(int, match.groups())
        if all(extent / unit in (1, 2, 4, 8) for extent, unit in zip((m, n, k), atom_mnk, strict=True)):
            return m, n, k
    shape = "x".join(map(str, atom_mnk))
    raise InputError(f"--tile {text} must be MxNxK, each 1, 2, 4 or 8 times the instruction's {shape}.")
