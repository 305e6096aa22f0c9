"""What the sweep runs: a few lines of the language for each instruction of the table, and for each of its modes."""

from typing import NamedTuple

FLOATS = ("FP32", "FP16", "BF16")
INTEGERS = ("INT8", "UINT8", "INT16", "UINT16", "INT32", "UINT32", "INT64", "UINT64")
NUMBERS = (*FLOATS, *INTEGERS)
STORED = (*NUMBERS, "FP8E4M3FN", "FP8E5M2", "BOOL")
MULTIPLIED = (*FLOATS, "INT8", "FP8E4M3FN", "FP8E5M2")
MODES = ("rint", "round", "floor", "ceil", "trunc", "odd")
COLS = (1, 3, 8, 16, 20, 32, 63, 64, 65, 100, 128, 129, 200, 256, 512, 1024, 2040, 2048, 2050, 4080, 4100, 8200, 16400)


class Op(NamedTuple):
    """Lines that end in an expression, which is stored in `y`.

    They see the tiles `a` and `b` of `R` rows and `C` columns, the tensors `x` and `z` that those came from, and a
    tensor `w` of `C` by 48. `T` is the dtype of them all.
    """

    code: str
    dtypes: tuple[str, ...] = NUMBERS
    shape: str = "R, C"
    result: str = ""
    """Its dtype if that is not `T`, or "sums" for that of a product."""
    data: str = "whole"
    """Whole numbers below 100, "signs", whose sums and products are exact, or "fine" ones, which have to be rounded."""
    is_exact: bool = True
    cols: tuple[int, ...] = COLS
    store_options: str = ""


def _product(code, shape, **more):
    return Op(code, MULTIPLIED, shape, **{"result": "sums", "data": "signs", **more})


def _merge(lists):
    parts = ", ".join(f"runs[:, {n * 64} : {n * 64 + 64}]" for n in range(lists))
    return Op(f"runs = {SORTED}\npl.mrgsort({parts})", ("FP32",), f"R, {64 * lists}", cols=(128, 256, 2048))


ARITHMETIC = ("add", "sub", "mul", "div", "maximum", "minimum")
BITWISE = ("and_", "or_", "xor")
PRECISIONS = ("", ", high_precision=True")
ATOMIC = ", atomic=pl.AtomicType.Add"
SORTED = "pl.sort32(a, pl.cast(pl.col_expand(pl.full([R, C], pl.INT32, 0), pl.arange(0, [1, C])), pl.UINT32))"
SORTED_COLS = (32, 64, 256, 2048, 4096, 8192)
PLACES = "pl.minimum(pl.cast(pl.abs(pl.cast(b, pl.FP32)), pl.INT32), C - 1)"
SQUARE = "pl.matmul(a, b, b_trans=True)"
ROW_BY_ROW = """\
rows = pl.create_l1([R, C], T)
for n in pl.range(R): rows = pl.gather_row(rows, x, [n, 0], [R - 1 - n, 0], [1, C])
pl.matmul(rows, w[:, :])"""
FENCES = """\
pl.system.cacheinvalid()
pl.system.cacheinvalid(x, [1, C], [R - 1, 0])
pl.system.fence()
pl.system.bar_all()
pl.system.syncall()
a"""

# The ops of one group reach the same code in the headers, so they share a sample.
GROUPS = {
    "binary": [Op(f"pl.{fn}(a, b)") for fn in ARITHMETIC] + [Op("pl.div(a, b, high_precision=True)", FLOATS)],
    "scalar": [Op(f"pl.{fn}(a, 4)") for fn in ARITHMETIC],
    "divide a scalar": [Op(f"pl.div({args}{how})") for args in ("120, a", "a, 8") for how in PRECISIONS],
    "with a row": [Op(f"pl.{fn}(a, b[0:1, :])") for fn in ARITHMETIC]
    + [Op("pl.div(a, b[0:1, :], high_precision=True)", FLOATS)],
    "with a column": [Op(f"pl.{fn}(a, b[:, 0:1])") for fn in ARITHMETIC]
    + [Op("pl.div(a, b[:, 0:1], high_precision=True)", FLOATS)],
    "unary": [Op("pl.neg(a)"), Op("pl.abs(a)")]
    + [Op(f"pl.{fn}(a{how})", FLOATS, is_exact=False) for fn in ("sqrt", "log", "exp") for how in PRECISIONS]
    + [Op(f"pl.{fn}(a)", FLOATS, is_exact=False) for fn in ("sin", "cos")],
    "bits": [Op(f"pl.{fn}(a, b)", INTEGERS) for fn in BITWISE] + [Op("pl.not_(a)", INTEGERS)],
    "shifts": [Op(f"pl.{fn}(a, {by})", INTEGERS) for fn in ("shl", "shr") for by in ("3", "pl.and_(b, 3)")],
    "remainders": [Op(f"pl.{fn}(a, {by})", data="fine") for fn in ("rem", "fmod") for by in ("b", "7")],
    "compare": [Op(f"pl.cmp(a, b, cmp_type={n})") for n in range(6)],
    "packed masks": [
        Op("pl.tile.cmp(a, b, cmp_type=2)", shape="R, round_up(C, 256) // 8", result="UINT8"),
        Op("pl.cmps(a, 5, cmp_type=1)", shape="R, round_up(C, 256) // 8", result="UINT8"),
        Op("pl.sel(pl.tile.cmp(a, b, cmp_type=4), a, b)"),
    ],
    "row reductions": [Op(f"pl.row_{fn}(a)", shape="R, 1") for fn in ("max", "min")]
    + [Op(f"pl.row_{fn}(a)", shape="R, 1", data="signs") for fn in ("sum", "prod")],
    "column reductions": [Op(f"pl.col_{fn}(a)", shape="1, C") for fn in ("max", "min")]
    + [Op(f"pl.col_{fn}(a)", shape="1, C", data="signs") for fn in ("sum", "prod")],
    "row positions": [Op(f"pl.row_{fn}(a)", shape="R, 1", result="INT32") for fn in ("argmax", "argmin")],
    "column positions": [Op(f"pl.col_{fn}(a)", shape="1, C", result="INT32") for fn in ("argmax", "argmin")],
    "spread": [
        Op("pl.row_expand(a, b[:, 0:1])", STORED),
        Op("pl.col_expand(a, b[0:1, :])", STORED),
        Op("pl.row_expand(a, pl.col_expand(a[:, 0:1], b[0:1, 0:1]))", STORED),
        Op("pl.expands(a, 3)", STORED),
        Op("pl.arange(5, [1, C], T)", INTEGERS, "1, C"),
    ],
    "copy": [
        Op("a", STORED),
        Op("a", store_options=ATOMIC),
        Op("pl.concat(pl.assemble(pl.expands(a, 1), b[0:1, :], [R - 1, 0]), a)", STORED, "R, 2 * C"),
        Op("t = pl.expands(a, 1)\npl.concat(pl.assemble(t, b[:, 0:1], [0, C - 1]), t)", STORED, "R, 2 * C"),
        Op("pl.assemble(pl.expands(a, 1), pl.set_validshape(b, max(R - 1, 1), C), [0, 0])", STORED),
        Op("pl.concat(a, b)", STORED, "R, 2 * C"),
        Op("pl.reshape(a, [1, R * C])", STORED, "1, R * C"),
    ],
    "single elements": [
        Op("pl.write(a, [0, 0], pl.read(b, [0, 0]))\na"),
        Op("pl.write(a, [0, 0], pl.read(x, [pl.read(sizes, [0]) // 2, C - 1]))\na"),
        Op("pl.write(y, [R - 1, C - 1], pl.read(x, [0, C // 2]))\n"),
        Op(FENCES, ("FP32",)),
    ],
    "transpose": [Op("pl.transpose(a, 0, 1)", STORED, "C, R")],
    "pad": [Op(f"pl.fillpad(a, pl.PadValue.{value})") for value in ("zero", "min", "max")],
    **{
        f"cast {source}": [
            Op(f"pl.cast(a, pl.{to}, '{mode}')", (source,), result=to, data="fine")
            for to in STORED
            for mode in (MODES if "F" in source + to else MODES[:1])
            if to != source
        ]
        for source in STORED
    },
    "gather": [Op(f"pl.gather(a, -1, {PLACES})")],
    "every nth": [
        Op(f"pl.tile.gather_mask(a, {n})", shape=f"R, C // {2 if n < 3 else 4}", cols=(8, 32, 64, 200, 512, 4096, 8192))
        for n in range(1, 7)
    ],
    "sort": [Op(SORTED, ("FP32",), "R, 2 * C", cols=SORTED_COLS), Op(SORTED, ("FP16",), "R, 4 * C", cols=SORTED_COLS)],
    "merge": [
        Op(f"pl.mrgsort({SORTED}, block_len=64)", ("FP32",), "R, 2 * C", cols=(128, 256, 2048, 4096, 8192)),
        Op(f"pl.mrgsort({SORTED}, block_len=128)", ("FP16",), "R, 4 * C", cols=(128, 256, 2048, 4096)),
        *map(_merge, (2, 3, 4)),
    ],
    "products": [
        _product(SQUARE, "R, R"),
        _product("pl.matmul(a, b, a_trans=True)", "C, C"),
        _product("pl.matmul(a, w[:, :])", "R, 48"),
        _product("pl.matmul(w[:, :], a, a_trans=True, b_trans=True)", "48, R"),
        _product(f"pl.matmul_acc({SQUARE}, b, a, b_trans=True)", "R, R"),
        _product(ROW_BY_ROW, "R, 48", cols=(32, 64, 256, 1024, 4096)),
    ],
    "out of Acc": [
        _product(SQUARE, "R, R", store_options=ATOMIC),
        *(_product(f"pl.cast({SQUARE}, pl.{to}, 'rint')", "R, R", result=to) for to in ("FP16", "BF16")),
        Op(f"pl.matmul(pl.cast({SQUARE}, T, 'rint'), z[:, 0:1])", ("FP16", "BF16", "FP32"), "R, 1", "sums", "signs"),
    ],
}
