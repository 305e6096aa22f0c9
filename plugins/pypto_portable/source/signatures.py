"""The ops of upstream's pinned commit, by namespace, with their parameters.

In a signature, `name=` has a default, and what follows `*` is given by keyword only.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

ANY = "..."
"""The signature of an op that sorts out its arguments by itself."""


class Level(enum.Enum):
    """Upstream has two sets of ops and of values in a kernel, and none of one set meets the other."""

    TENSOR = "tensor"
    TILE = "tile"


class Spelling(NamedTuple):
    """What one dotted name means upstream. Without a `level`, the op takes that of its operands, or has none."""

    name: str
    signature: str
    level: Level | None = None

    @property
    def parameters(self) -> list[str]:
        return [word.rstrip("=") for word in self.signature.split() if word != "*"]

    @property
    def positional(self) -> list[str]:
        return [word.rstrip("=") for word in self.signature.partition("*")[0].split()]

    @property
    def required(self) -> list[str]:
        return [word for word in self.signature.split() if word.isidentifier()]


def _by_name(names_by_signature: dict[str, str]) -> dict[str, str]:
    return {name: signature for signature, names in names_by_signature.items() for name in names.split()}


EITHER = _by_name(
    {
        "lhs rhs": (
            "add sub mul part_add part_mul part_max part_min fmod fmods maximum minimum row_expand_mul "
            "row_expand_div col_expand_mul row_expand row_expand_sub col_expand col_expand_div col_expand_sub "
            "col_expand_add row_expand_max row_expand_min row_expand_expdif col_expand_max col_expand_min "
            "col_expand_expdif batch_matmul and_ ands or_ ors shl shls shr shrs"
        ),
        "lhs rhs high_precision=": "div",
        "input": "exp sin cos neg abs sqrt col_max col_min col_prod not_",
        "input high_precision=": "log recip rsqrt",
        "lhs rhs tmp=": "row_expand_add xor xors",
        "target scalar": "expands",
        "input shape": "reshape",
        "data dtype * shape=": "reinterpret_view",
        "input axis1 axis2": "transpose",
        "src0 src1": "concat",
        "input shape offset valid_shape= drop_dims= pad_value= clamp=": "slice",
        "value pad_value=": "fillpad",
        "value shape pad_value=": "fillpad_expand",
        "lhs rhs out_dtype= a_trans= b_trans= c_matrix_nz=": "matmul",
        "acc lhs rhs a_trans= b_trans= init_cond=": "matmul_acc",
        "input tmp_tile=": "row_max row_sum row_min row_prod col_sum row_argmax row_argmin col_argmax col_argmin",
        "input target_type mode=": "cast",
        "lhs rhs cmp_type=": "cmp",
        "input valid_rows valid_cols": "set_validshape",
        "src offset": "read",
        "dst offset value": "write",
        "target source offset * atomic=": "assemble",
        "dst src dst_offset src_offset shapes transpose= * valid_shape=": "gather_row",
        ANY: "scatter_update",
        "src idx": "sort32",
        "src0 src1= src2= src3= tmp= * exhausted= block_len=": "mrgsort",
    }
)
"""`pl.NAME`, which takes tensors or tiles."""

TILE = _by_name(
    {
        "shape dtype target_memory= transpose= * flat_layout=": "create create_tile",
        "tile indices": "read",
        "tile indices value": "write",
        "tensor offsets shapes valid_shape= target_memory= clamp=": "load",
        "tile offsets output_tensor shapes= * atomic=": "store",
        "target source offset": "assemble",
        "dst src dst_offset src_offset shapes transpose= * valid_shape=": "gather_row",
        "src index_row index_col shape * target_memory": "extract",
        ANY: "scatter_update",
        "src0 src1": "concat part_add part_mul part_max part_min",
        "tile target_memory blayout= slayout=": "move",
        "x": "aiv_shard aic_gather",
        "shape dtype value": "full",
        "start shape dtype= descending=": "ci arange",
        "diagonal shape valid_shape= dtype= upper=": "tri",
        "key0 key1 counter0 counter1 counter2 counter3 shape valid_shape= dtype= rounds=": "random",
        "tile pad_value=": "fillpad fillpad_inplace",
        "tile shape pad_value=": "fillpad_expand",
        "": "get_block_idx get_subblock_idx get_block_num",
        "lhs rhs": (
            "add sub mul adds subs muls divs matmul batch_matmul maximum minimum max min fmod fmods and_ ands or_ "
            "ors shl shls shr shrs maximums minimums"
        ),
        "lhs rhs high_precision=": "div",
        "tile": "neg exp sin cos sqrt abs relu col_max col_min col_prod transpose_view not_",
        "tile tmp=": "rsqrt",
        "tile high_precision=": "recip log",
        "tile target_type mode=": "cast",
        "acc lhs rhs init_cond=": "matmul_acc",
        "acc lhs rhs": "batch_matmul_acc",
        "lhs rhs bias": "matmul_bias",
        "lhs lhs_scale rhs rhs_scale": "matmul_mx",
        "acc lhs lhs_scale rhs rhs_scale": "matmul_mx_acc",
        "lhs lhs_scale rhs rhs_scale bias": "matmul_mx_bias",
        "lhs rhs acc_phase=": "gemv",
        "acc lhs rhs acc_phase=": "gemv_acc",
        "lhs rhs bias acc_phase=": "gemv_bias",
        "tile tmp_tile": "row_max row_sum row_min row_prod row_argmax row_argmin col_argmax col_argmin",
        "tile tmp_tile=": "col_sum",
        "target row_vec": "row_expand",
        "tile row_vec": (
            "row_expand_sub row_expand_div row_expand_mul row_expand_max row_expand_min row_expand_expdif"
        ),
        "tile row_vec tmp=": "row_expand_add",
        "target col_vec": "col_expand",
        "tile col_vec": (
            "col_expand_mul col_expand_div col_expand_sub col_expand_add col_expand_max col_expand_min "
            "col_expand_expdif"
        ),
        "target scalar": "expands",
        "lhs rhs cmp_type=": "cmp cmps",
        "tile shape offset valid_shape= drop_dims= pad_value=": "slice",
        "tile shape": "reshape",
        "data dtype * shape=": "reinterpret_view",
        "tile axis1 axis2 tmp_tile=": "transpose",
        "tile valid_rows valid_cols": "set_validshape",
        "lhs rhs tmp": "rem rems xor xors",
        "tile slope tmp": "prelu",
        "lhs rhs rhs2": "addc subc addsc subsc",
        "tile slope": "lrelu",
        "mask lhs rhs tmp": "sel",
        "mask src tmp scalar": "sels",
        "src idx": "sort32",
        "src indices tmp": "gather",
        "src offset * output_dtype=": "gatherb",
        "src mask_pattern * output_dtype=": "gather_mask",
        "src kvalue tmp * cmp_mode= offset= out_cols count_dtype=": "gather_compare",
        "dst src indexes": "scatter",
        "dst src mask_pattern": "scatter_mask",
        "src idx output_tensor": "mscatter",
        "mem idx coalesce= * gather_oob= target_memory= scratch= valid_shape=": "mgather",
        "src0 src1= src2= src3= tmp= exhausted= * block_len=": "mrgsort",
        "tile * split lane_stride= id=": "tpush_to_aiv",
        "tile * split id=": "tpush_to_aic",
        "* result_type= shape= dtype= split= lane_stride= id=": "tpop_from_aic",
        "* result_type= shape= dtype= split= id=": "tpop_from_aiv",
    }
)
"""`pl.tile.NAME`."""

TENSOR = _by_name(
    {
        "shape dtype layout= manual_dep= init_value=": "create create_tensor",
        "tensor indices": "read",
        "tensor indices value": "write",
        "tensor axis": "dim",
        "tensor shape offset valid_shape= drop_dims= pad_value= clamp=": "slice",
        "tensor pad_value=": "fillpad",
        "tensor shape pad_value=": "fillpad_expand",
        "tensor valid_rows valid_cols": "set_validshape",
        "shape dtype value": "full",
        "start shape dtype= descending=": "ci arange",
        "key0 key1 counter0 counter1 counter2 counter3 shape dtype= rounds=": "random",
        "lhs rhs out_dtype= a_trans= b_trans= c_matrix_nz=": "matmul",
        "acc lhs rhs a_trans= b_trans= init_cond=": "matmul_acc",
        "lhs rhs": (
            "mul muls add adds sub subs divs part_add part_mul part_max part_min fmod fmods maximum minimum and_ "
            "ands or_ ors xor xors shl shls shr shrs"
        ),
        "lhs rhs high_precision=": "div",
        "lhs rhs cmp_type=": "cmp",
        "input": (
            "not_ row_max row_sum row_min row_prod col_sum col_max col_min col_prod row_argmax row_argmin "
            "col_argmax col_argmin exp sin cos neg abs sqrt"
        ),
        "target row_vec": "row_expand",
        "tensor row_vec": (
            "row_expand_mul row_expand_div row_expand_add row_expand_sub row_expand_max row_expand_min "
            "row_expand_expdif"
        ),
        "tensor col_vec": (
            "col_expand_mul col_expand col_expand_sub col_expand_div col_expand_add col_expand_max col_expand_min "
            "col_expand_expdif"
        ),
        "target scalar": "expands",
        "src target": "expand_clone",
        "input high_precision=": "log recip rsqrt",
        "input target_type mode=": "cast",
        "target source offset * atomic=": "assemble",
        "src0 src1": "concat",
        "tensor shape": "reshape",
        "data dtype * shape=": "reinterpret_view",
        "tensor axis1 axis2": "transpose",
        "tensor shape= valid_shape= * layout=": "view",
        ANY: "scatter_update",
        "src idx": "sort32",
        "src0 src1= src2= src3= * exhausted= block_len=": "mrgsort",
        "input dim= index= * mask_pattern= output_dtype= kvalue= cmp_mode= out_cols= offset= count_dtype=": ("gather"),
        "src indices block_table block_size size max_indices * space= col_off= is_trans= is_b_matrix=": (
            "paged_gather"
        ),
        "shape dtype transpose=": "create_l1",
        "acc src dst_offset src_offset shapes transpose= * valid_shape=": "gather_row",
        "input dim= index= src= * mask_pattern= dst=": "scatter",
        "": "get_block_idx get_subblock_idx get_block_num",
        "input mask_pattern output_dtype=": "gather_mask",
        "input kvalue * cmp_mode offset= out_cols count_dtype=": "gather_compare",
        "input dst mask_pattern": "scatter_mask",
    }
)
"""`pl.tensor.NAME`."""

SYSTEM = _by_name(
    {
        "event_id * pipe ffts_mode= core_type=": "sync_set",
        "event_id * pipe core_type=": "sync_wait",
        "workspace": "set_ffts",
        "* core_type= mode= gm_workspace= used_cores=": "syncall",
        "tensor= shapes= offsets=": "cacheinvalid",
        "tile * split lane_stride= id=": "tpush_to_aiv",
        "tile * split id=": "tpush_to_aic",
        "tile * split= id=": "tfree_to_aic tfree_to_aiv",
        "* shape= dtype= split= lane_stride= id=": "tpop_from_aic",
        "* shape= dtype= split= id=": "tpop_from_aiv",
        "* name size base=": "reserve_buffer",
        "* name peer_func": "import_peer_buffer",
        "": "task_invalid available_cluster_count available_aiv_count bar_v bar_m bar_all fence",
        "* deps": "task_dummy",
        "* set_pipe wait_pipe event_id": "sync_src sync_dst",
        "c2v_consumer_buf= v2c_consumer_buf= * dir_mask slot_size slot_num= local_slot_num= id=": (
            "aic_initialize_pipe aiv_initialize_pipe"
        ),
    }
)
"""`pl.system.NAME`."""

_OF_TILES = (
    "addc addsc cmps create_tile gatherb gemv gemv_acc gemv_bias load lrelu matmul_bias matmul_mx matmul_mx_acc "
    "matmul_mx_bias max maximums mgather min minimums move mscatter prelu relu rem rems sel sels store subc subsc tri"
)
_OF_TENSORS = (
    "arange create_l1 create_tensor dim expand_clone full gather get_block_idx get_block_num get_subblock_idx "
    "paged_gather random scatter"
)
_OF_THE_SYSTEM = (
    "aic_initialize_pipe aiv_initialize_pipe import_peer_buffer reserve_buffer tfree_to_aic tfree_to_aiv "
    "tpop_from_aic tpop_from_aiv tpush_to_aic tpush_to_aiv"
)

SPELLINGS: dict[str, Spelling] = {
    **{name: Spelling(name, signature) for name, signature in EITHER.items()},
    **{name: Spelling(name, TILE[name], Level.TILE) for name in _OF_TILES.split()},
    **{name: Spelling(name, TENSOR[name], Level.TENSOR) for name in _OF_TENSORS.split()},
    **{name: Spelling(name, SYSTEM[name]) for name in _OF_THE_SYSTEM.split()},
    **{f"tile.{name}": Spelling(name, signature, Level.TILE) for name, signature in TILE.items()},
    **{f"tensor.{name}": Spelling(name, signature, Level.TENSOR) for name, signature in TENSOR.items()},
    **{f"system.{name}": Spelling(name, signature) for name, signature in SYSTEM.items()},
    **{
        f"{where}{name}": Spelling(name, ANY)
        for name in ("aiv_shard", "aic_gather")
        for where in ("", "tile.", "tensor.")
    },
}
"""By what follows `pl.`."""

LOADS = ("load", "mgather")
"""The ops on tiles whose first operand is a tensor."""

UNCHANGED_NAMESPACES = ("array.", "prefetch.", "const")
"""Here these offer just what they do upstream."""

LATER_OPS = frozenset({"graph", "quant_mx", "select", "set_cache_policy", "tmov_x2zz"})
LATER_NAMES = frozenset({"AccPhase", "CachePolicy", "FP4E2M1X2", "KernelType", "STPhase", "SyncAllMode"})
LATER_KEYWORDS = {
    "assemble": ("pre_quant", "pre_relu"),
    "cast": ("saturation_mode",),
    "col_sum": ("is_binary",),
    "create": ("compact",),
    "create_tile": ("compact",),
    "fmod": ("high_precision",),
    "gemv_acc": ("init_cond",),
    "load": ("cache",),
    "rem": ("high_precision",),
    "store": ("pre_quant", "pre_relu", "st_phase"),
}
"""What upstream has added since the pinned commit."""
