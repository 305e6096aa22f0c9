# pypto-ir 1
import pypto.language as pl


@pl.program
class model:
    @pl.function(type=pl.FunctionType.InCore)
    def 累加(
        self,
        a: pl.Tensor[[16, 16], pl.FP32],
        h: pl.InOut[pl.Tensor[[16, 16], pl.FP32]],
        gain: pl.Scalar[pl.FP32],
    ):
        a_1: pl.Tile[[16, 16], pl.FP32] = pl.op.load(a, [0, 0], [16, 16], [16, 16])
        t: pl.Tile[[16, 16], pl.FP32] = pl.op.map('mul', [a_1, gain])
        h_1: pl.Tile[[16, 16], pl.FP32] = pl.op.load(h, [0, 0], [16, 16], [16, 16])
        t_1: pl.Tile[[16, 16], pl.FP32] = pl.op.map('add', [h_1, t])
        pl.op.store(t_1, h, [0, 0], [16, 16])

    @pl.function(type=pl.FunctionType.Orchestration)
    def model(
        self,
        w: pl.Tensor[[pl.dynamic('ROWS'), 32], pl.FP32],
        sizes: pl.Tensor[[2], pl.INT32],
        h: pl.InOut[pl.Tensor[[16, 16], pl.FP32]],
        y: pl.InOut[pl.Tensor[[16, 1], pl.FP32]],
    ):
        with pl.op.scope():
            t: pl.Scalar[pl.INT32] = pl.op.get(sizes, [0])
            for n in pl.range(0, t, 1):
                with pl.op.scope():
                    product: pl.Tensor[[16, 16], pl.FP32] = pl.op.allocate([16, 16], pl.FP32)
                    self.product(w, product, n, attrs={'directions': [pl.ArgDirection.Input, pl.ArgDirection.InOut]})
                    self.累加(product, h, 0.5, attrs={'directions': [pl.ArgDirection.Input, pl.ArgDirection.InOut]})
            with pl.manual_scope():
                first, = pl.submit(self.model_incore_0, h, attrs={'directions': [pl.ArgDirection.InOut]})
                _second, = pl.spmd_submit(self.model_incore_1, sizes, h, y, deps=[first], core_num=2, attrs={'directions': [pl.ArgDirection.Input, pl.ArgDirection.Input, pl.ArgDirection.InOut]})

    @pl.function(type=pl.FunctionType.InCore)
    def product(
        self,
        w: pl.Tensor[[pl.dynamic('ROWS'), 32], pl.FP32],
        product: pl.Out[pl.Tensor[[16, 16], pl.FP32]],
        n: pl.Scalar[pl.INDEX],
    ):
        t: pl.Scalar[pl.INDEX] = n * 16
        t_1: pl.Tile[[16, 32], pl.FP32] = pl.op.load(w, [t, 0], [16, 32], [16, 32])
        part: pl.Tile[[16, 32], pl.BF16] = pl.op.convert(t_1, pl.BF16, 'rint')
        part_1: pl.Tile[[32, 16], pl.BF16] = pl.op.permute(part, [1, 0])
        t_2: pl.Tile[[16, 16], pl.FP32] = pl.op.contract(part, part_1, None, [16, 16, 32])
        pl.op.store(t_2, product, [0, 0], [16, 16])

    @pl.function(type=pl.FunctionType.InCore)
    def model_incore_0(
        self,
        h: pl.InOut[pl.Tensor[[16, 16], pl.FP32]],
    ):
        tile: pl.Tile[[16, 16], pl.FP32] = pl.op.load(h, [0, 0], [16, 16], [16, 16])
        for (doublings, tile_1) in pl.while_(init_values=(0, tile)):
            t: pl.Scalar[pl.BOOL] = doublings < 3
            pl.cond(t)
            t_1: pl.Scalar[pl.BOOL] = doublings != 1
            if t_1:
                t_2: pl.Tile[[16, 16], pl.FP32] = pl.op.map('add', [tile_1, tile_1])
                tile_2 = pl.yield_(t_2)
            else:
                t_3: pl.Tile[[16, 16], pl.FP32] = pl.op.map('max', [tile_1, float("-inf")])
                tile_2 = pl.yield_(t_3)
            doublings_1: pl.Scalar[pl.INDEX] = doublings + 1
            doublings_2, tile_3 = pl.yield_(doublings_1, tile_2)
        pl.op.store(tile_3, h, [0, 0], [16, 16])

    @pl.function(type=pl.FunctionType.InCore)
    def model_incore_1(
        self,
        sizes: pl.Tensor[[2], pl.INT32],
        h: pl.Tensor[[16, 16], pl.FP32],
        y: pl.Out[pl.Tensor[[16, 1], pl.FP32]],
    ):
        t: pl.Scalar[pl.INDEX] = pl.op.block_idx()
        row: pl.Scalar[pl.INDEX] = t * 8
        t_1: pl.Scalar[pl.INT32] = pl.op.get(sizes, [1])
        t_2: pl.Scalar[pl.INDEX] = pl.op.scalar('max', [t_1, 0])
        t_3: pl.Scalar[pl.INDEX] = pl.op.scalar('min', [t_2, 16])
        band: pl.Tile[[8, 16], pl.FP32] = pl.op.load(h, [row, 0], [8, 16], [8, t_3], memory=pl.MemorySpace.Vec)
        t_4: pl.Tile[[8, 1], pl.FP32] = pl.op.reduce('sum', band, 1, t_3)
        pl.op.store(t_4, y, [row, 0], [8, 1])
