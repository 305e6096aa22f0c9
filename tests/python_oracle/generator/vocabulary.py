"""The names that bodies use. A name always holds one kind of value, so any two paths that bind it can meet."""

INT, FLOAT, PAIR, OPTIONAL, VIEW, BUFFER = "int", "float", "pair", "optional", "view", "buffer"
"""A FLOAT may hold an int. A PAIR is two ints, and an OPTIONAL an int or None. The kind of a tile is its dtype."""
FLOAT_TILES = ("FP32", "FP16")
INT_TILES = ("INT32", "INT16", "INT8", "UINT8")
TILES = FLOAT_TILES + INT_TILES

TILE_SHAPE = (2, 4)
"""Also the shape of a VIEW."""
INPUT_SHAPE = (8, 4)
"""Also the shape of a BUFFER, a tensor that the body creates."""
TALL_SHAPE, CUBE_SHAPE = (40, 4), (8, 3, 4)
"""Of two tensors that only copies use. A compiler may split a tall copy into bands."""
SLOTS, MOST_BLOCKS = 16, 3
"""An output has room for so many values, from each of so many SPMD blocks."""

NAMES = {
    INT: ("a", "b", "c", "i", "j", "k", "count"),
    FLOAT: ("f", "g", "gain"),
    PAIR: ("pair", "span"),
    OPTIONAL: ("first",),
    VIEW: ("part", "rest"),
    BUFFER: ("buffer",),
    "FP32": ("t", "u", "acc"),
    "FP16": ("t_fp16", "u_fp16"),
    "INT32": ("t_int32", "u_int32"),
    "INT16": ("t_int16", "u_int16"),
    "INT8": ("t_int8", "u_int8"),
    "UINT8": ("t_uint8", "u_uint8"),
}
KIND_OF = {name: kind for kind, names in NAMES.items() for name in names}

INPUT_OF = {"FP32": "x", "FP16": "halves", "INT32": "n", "INT16": "shorts", "INT8": "chars", "UINT8": "pixels"}
TENSORS = (*INPUT_OF.values(), "w", "tall", "cube", "y", "z", "out", "log")
"""`x` and `w` are read and written, and may overlap. Float tiles go to `y` and integer tiles to `z`. The scalars of
kernels go to `out`, and those of orchestration to `log`."""
SCALAR_PARAMETERS = {"count": "pl.Scalar[pl.INT32]", "gain": "pl.Scalar[pl.FP32]"}

GLOBALS = """\
CORE = pl.Level.CORE_GROUP
SIZE, SHIFT, HUGE = 3, -7, 2**62
TABLE = [3, -5, 0, 2]
WEIGHTS = (0.5, -1.5, 2.0, 0.25)
GRID = ((1, -2), (4, 0))
"""
