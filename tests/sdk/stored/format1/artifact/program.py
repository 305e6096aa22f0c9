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
        t: pl.Tile[[16, 16], pl.FP32] = pl.mul(a, gain)
        t_1: pl.Tile[[16, 16], pl.FP32] = pl.add(h, t)
        pl.op.assign(h, t_1, [0, 0], [16, 16])

    @pl.function(type=pl.FunctionType.Graph)
    def layer(
        self,
        w: pl.Tensor[[pl.dynamic('ROWS'), 32], pl.FP32],
        h: pl.InOut[pl.Tensor[[16, 16], pl.FP32]],
        n: pl.Scalar[pl.INDEX],
    ):
        product: pl.Tensor[[16, 16], pl.FP32] = pl.op.new_tensor([16, 16], pl.FP32)
        with pl.at(level=pl.Level.CORE_GROUP, name_hint='product'):
            t: pl.Scalar[pl.INDEX] = n * 16
            t_1: pl.Scalar[pl.INDEX] = n * 16
            t_2: pl.Scalar[pl.INDEX] = t_1 + 16
            t_3: pl.Tile[[16, 32], pl.FP32] = pl.slice(w, [16, 32], [t, 0])
            part: pl.Tile[[16, 32], pl.BF16] = pl.cast(t_3, pl.BF16, mode='rint')
            t_4: pl.Tile[[16, 16], pl.FP32] = pl.matmul(part, part, b_trans=True)
            pl.op.assign(product, t_4, [0, 0], [16, 16])
        self.累加(product, h, 0.5)

    @pl.function(type=pl.FunctionType.Orchestration)
    def model(
        self,
        w: pl.Tensor[[pl.dynamic('ROWS'), 32], pl.FP32],
        sizes: pl.Tensor[[2], pl.INT32],
        h: pl.InOut[pl.Tensor[[16, 16], pl.FP32]],
        y: pl.InOut[pl.Tensor[[16, 1], pl.FP32]],
    ):
        t: pl.Scalar[pl.INT32] = pl.read(sizes, [0])
        for n in pl.range(0, t, 1):
            self.layer(w, h, n)
        with pl.manual_scope():
            with pl.at(level=pl.Level.CORE_GROUP) as first:
                tile: pl.Tile[[16, 16], pl.FP32] = pl.slice(h, [16, 16], [0, 0])
                for (doublings, tile_1) in pl.while_(init_values=(0, tile)):
                    t_1: pl.Scalar[pl.BOOL] = doublings < 3
                    pl.cond(t_1)
                    t_2: pl.Scalar[pl.BOOL] = doublings != 1
                    if t_2:
                        t_3: pl.Tile[[16, 16], pl.FP32] = pl.add(tile_1, tile_1)
                        tile_2 = pl.yield_(t_3)
                    else:
                        t_4: pl.Tile[[16, 16], pl.FP32] = pl.maximum(tile_1, float("-inf"))
                        tile_2 = pl.yield_(t_4)
                    doublings_1: pl.Scalar[pl.INDEX] = doublings + 1
                    doublings_2, tile_3 = pl.yield_(doublings_1, tile_2)
                pl.op.assign(h, tile_3, [0, 0], [16, 16])
            with pl.spmd(2, deps=[first]) as _second:
                t_5: pl.Scalar[pl.INDEX] = pl.get_block_idx()
                row: pl.Scalar[pl.INDEX] = t_5 * 8
                t_6: pl.Scalar[pl.INT32] = pl.read(sizes, [1])
                band: pl.Tile[[8, 16], pl.FP32] = pl.load(h, [row, 0], [8, 16], valid_shape=[8, t_6])
                t_7: pl.Tile[[8, 1], pl.FP32] = pl.row_sum(band)
                pl.store(t_7, [row, 0], y)
