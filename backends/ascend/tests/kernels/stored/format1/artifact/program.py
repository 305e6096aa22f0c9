# pypto-ir 1
import pypto.language as pl


@pl.program
class mixed:
    @pl.function(type=pl.FunctionType.Orchestration)
    def mixed(
        self,
        x: pl.Tensor[[32, 16], pl.FP32],
        mid: pl.InOut[pl.Tensor[[32, 32], pl.FP32]],
        y: pl.Out[pl.Tensor[[32, 32], pl.FP32]],
    ):
        with pl.spmd(2, sync_start=True):
            t: pl.Scalar[pl.INDEX] = pl.get_block_idx()
            row: pl.Scalar[pl.INDEX] = t * 16
            for k in pl.pipeline(0, 32, 16, stage=2):
                t_1: pl.Scalar[pl.INDEX] = row + 16
                t_2: pl.Tile[[16, 16], pl.FP32] = pl.slice(x, [16, 16], [row, 0])
                t_3: pl.Tile[[16, 16], pl.FP32] = pl.abs(t_2)
                t_4: pl.Tile[[16, 16], pl.FP32] = pl.slice(x, [16, 16], [0, 0])
                t_5: pl.Tile[[16, 16], pl.FP32] = pl.matmul(t_3, t_4)
                t_6: pl.Scalar[pl.INDEX] = row + 16
                t_7: pl.Scalar[pl.INDEX] = k + 16
                pl.op.assign(mid, t_5, [row, k], [16, 16])
            pl.system.syncall()
            t_8: pl.Scalar[pl.INDEX] = 16 - row
            t_9: pl.Scalar[pl.INDEX] = 32 - row
            t_10: pl.Tile[[16, 32], pl.FP32] = pl.slice(mid, [16, 32], [t_8, 0])
            t_11: pl.Tile[[16, 32], pl.FP32] = pl.neg(t_10)
            t_12: pl.Scalar[pl.INDEX] = row + 16
            pl.op.assign(y, t_11, [row, 0], [16, 32])
        return mid, y
