"""Random whole programs, as text. Every value stays a small whole number, so any order of summing is exact."""

import contextlib

from hypothesis import strategies as st

SIDE, TILE = 32, 16
STARTS = ((0, 32, 64), (0, 32, 64), (0, 0, 64), (0, 8, 64), (5, 32, 0))


class Writer:
    def __init__(self, random):
        self.random = random
        self.dtype = random.choice(["FP32", "FP32", "FP16", "BF16", "INT32"])
        self.lines, self.depth, self.count = [], 0, 0
        self.tensors, self.scalars, self.tiles, self.carried = {}, [], [], []
        self.helpers = []
        self.in_manual_scope = self.in_graph = False

    def pick(self, *options):
        return self.random.choice(options)

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def line(self, text):
        self.lines.append("    " * self.depth + text)

    @contextlib.contextmanager
    def block(self, header):
        """What is first bound inside is forgotten after it."""
        saved = dict(self.tensors), list(self.scalars), list(self.tiles), list(self.carried)
        self.line(header)
        self.depth += 1
        yield
        self.depth -= 1
        self.tensors, self.scalars, self.tiles, self.carried = saved

    def scalar(self):
        """Never negative."""
        a, b, n = self.pick(*self.scalars, 3), self.pick(*self.scalars, 5), self.random.randint(1, 7)
        return self.pick(f"{a}", f"{n}", f"({a} + {b})", f"({a} * {n} + 1)", f"({a} // {n})", f"pl.min({a}, {b})")

    def offset(self, size):
        return self.pick("0", f"{size - TILE}", f"{self.scalar()} % {size - TILE + 1}")

    def test(self):
        simple = f"{self.scalar()} % {self.pick(2, 3)} {self.pick('==', '!=', '>')} {self.pick(0, 1)}"
        return self.pick(simple, simple, f"{simple} {self.pick('and', 'or')} {self.scalar()} < 4")

    def load(self):
        tensor = self.pick(*self.tensors)
        row, column = self.offset(self.tensors[tensor]), self.offset(SIDE)
        ragged = (
            f", valid_shape=[{self.pick(5, f'{self.scalar()} % 17')}, {self.pick(9, 16, f'{self.scalar()} % 16 + 1')}]"
        )
        return self.pick(
            f"{tensor}[{row} : {row} + {TILE}, {column} : {column} + {TILE}]",
            f"pl.load({tensor}, [{row}, {column}], [{TILE}, {TILE}]{self.pick('', ragged)})",
        )

    def tile(self, depth=2):
        if not depth or self.random.random() < 0.2:
            return self.pick(*self.tiles) if self.tiles and self.random.random() < 0.6 else self.load()
        a, kind = self.tile(depth - 1), self.random.randrange(9)

        def whole():
            return f"pl.fillpad({self.tile(depth - 1)})"

        def bounded(text):
            return f"pl.maximum(pl.minimum({text}, 8), -8)"

        if kind < 3:
            return bounded(f"pl.{self.pick('add', 'sub', 'mul', 'maximum')}({a}, {self.pick(whole(), '2')})")
        if kind == 3:
            return bounded(f"pl.row_expand_sub({a}, pl.row_max({a}))")
        if kind == 4:
            return bounded(f"pl.col_expand_add({a}, pl.col_sum({whole()}))")
        if kind == 5:
            return f"pl.transpose({a}, 0, 1)"
        if kind == 6:
            part = f"pl.slice({whole()}, [8, 8], [{self.scalar()} % 9, {self.pick(0, 8)}])"
            # A product, since an unread write into a bare slice is refused as lost.
            return f"pl.assemble(pl.mul({a}, 1), {part}, [{self.pick(0, 3, 8)}, {self.pick(0, 8)}])"
        if kind == 7 and self.dtype != "INT32":
            product = bounded(f"pl.matmul(pl.fillpad({a}), {whole()}, b_trans={self.pick(True, False)})")
            return f"pl.cast({product}, pl.{self.dtype}, mode='rint')"
        return f"pl.cast(pl.cast({a}, pl.FP32), pl.{self.dtype}, mode='rint')"

    def store(self):
        tensor, tile = self.pick(*self.tensors), self.tile()
        row, column = self.offset(self.tensors[tensor]), self.offset(SIDE)
        call = f"pl.store({tile}, [{row}, {column}], {tensor})"
        self.line(
            self.pick(
                call, f"{tensor} = {call}", f"{tensor}[{row} : {row} + {TILE}, {column} : {column} + {TILE}] = {tile}"
            )
        )

    def control(self, body, depth):
        """A loop or a branch, around statements that `body` writes."""
        kind = self.random.randrange(5)
        if kind < 2:
            with self.block(f"if {self.test()}:"):
                body(depth)
            if kind:
                with self.block("else:"):
                    body(depth)
            return
        index = self.name("i")
        bounds = self.pick("2", "3", "0", "1", "4, -1, -2", f"{self.scalar()} % 3", "1, 6, 2")
        header = self.pick(f"pl.range({bounds})", f"pl.parallel({bounds})", f"pl.pipeline({bounds}, stage=2)")
        with self.block(f"for {index} in {header}:"):
            self.scalars.append(index)
            body(depth)
            if kind == 4:
                with self.block(f"if {self.test()}:"):
                    self.line(self.pick("break", "continue"))
                body(0)

    def scalar_statement(self):
        value = f"({self.scalar()} + {self.scalar()}) % 11"
        if not self.in_graph and self.random.random() < 0.3:
            value = f"pl.read(table, [{self.scalar()} % 8])"
        if self.carried and self.random.random() < 0.6:
            self.line(f"{self.pick(*self.carried)} = {value}")
        else:
            self.line(f"{(name := self.name('s'))} = {value}")
            self.scalars.append(name)
            self.carried.append(name)

    def kernel_statements(self, depth):
        for _ in range(self.random.randint(1, 3)):
            kind = self.random.randrange(8)
            if kind < 2 and depth:
                self.control(self.kernel_statements, depth - 1)
            elif kind == 2:
                self.scalar_statement()
            elif kind == 3:
                self.store()
            elif kind == 4 and len(self.tiles) > 1:
                a, b = self.random.sample(self.tiles, 2)
                self.line(f"{a}, {b} = {b}, {a}")
            else:
                self.line(f"{self.pick(*self.tiles)} = {self.tile()}")

    def kernel_body(self):
        self.carried = []
        for _ in range(self.random.randint(1, 2)):
            self.line(f"{(name := self.name('t'))} = {self.tile(1)}")
            self.tiles.append(name)
        self.kernel_statements(2)
        self.store()

    def new_tensor(self):
        self.line(
            f"{(name := self.name('n'))} = pl.create_tensor([{SIDE}, {SIDE}], dtype=pl.{self.dtype}, init_value=1)"
        )
        return name

    def statements(self, depth):
        for _ in range(self.random.randint(1, 3)):
            kind = self.random.randrange(13)
            whole = [name for name, rows in self.tensors.items() if rows == SIDE]
            if kind < 3 and depth:
                self.control(self.statements, depth - 1)
            elif kind == 3:
                self.scalar_statement()
            elif kind == 4:
                parent = self.pick(*self.tensors)
                name, row = self.name("v"), self.offset(self.tensors[parent])
                self.line(f"{name} = pl.slice({parent}, [{TILE}, {SIDE}], [{row}, 0])")
                self.tensors[name] = TILE
            elif kind == 5:
                target, block = self.new_tensor(), self.name("b")  # blocks must not race, so they write a new tensor
                with self.block(f"for {block} in pl.spmd(2):"):
                    self.scalars.append(block)
                    self.line(f"pl.store({self.tile()}, [{block} * {TILE}, {self.offset(SIDE)}], {target})")
                self.tensors[target] = SIDE
            elif kind == 6:
                self.line("{0}, {1} = {1}, {0}".format(*self.random.sample(whole, 2)))
            elif kind == 7 and not self.in_manual_scope and not self.in_graph:
                with self.block("with pl.manual_scope():"):
                    self.in_manual_scope = True
                    self.statements(depth)
                    self.in_manual_scope = False
            elif kind in (8, 9, 10) and self.helpers:
                helper, a, b = self.pick(*self.helpers), self.pick(*whole), self.pick(*whole)
                call = f"{helper}({a}, {b}, table, {self.scalar()})"
                self.line(self.pick(call, f"{a} = {call}"))
            else:
                with self.block("with pl.at(level=pl.Level.CORE_GROUP):"):
                    self.kernel_body()

    def function(self, decorator, name, last, body):
        self.line(f"@pl.jit{decorator}")
        with self.block(f"def {name}(p, q, table, {last}):"):
            self.tensors = {"p": SIDE, "q": SIDE} | ({"r": SIDE} if last == "r" else {})
            self.scalars = [] if last == "r" else [last]
            body()
            self.line("return p")

    def program(self):
        helpers = []
        for kind in self.random.sample(["incore", "inline", "graph", "graph"], self.random.randint(0, 2)):
            self.in_graph, self.in_manual_scope = kind == "graph", True  # a helper may be called in a manual scope
            helpers.append(self.name(kind))
            self.function(
                f".{kind}", helpers[-1], "k", self.kernel_body if kind == "incore" else lambda: self.statements(1)
            )
        self.helpers, self.in_graph, self.in_manual_scope = helpers, False, False
        self.function("", "main", "r", lambda: [self.statements(2) for _ in range(2)])
        return "\n".join(self.lines) + "\n"


@st.composite
def programs(draw):
    """The text, the name of its dtype, and the row at which each of its three tensors starts in one shared array."""
    writer = Writer(draw(st.randoms(use_true_random=True)))
    starts = draw(st.sampled_from(STARTS))
    return writer.program(), writer.dtype, starts
