"""The language's enumerations. Their names and members are upstream's."""

import enum

from pypto_core import FunctionType, TensorLayout

MemorySpace = enum.Enum("MemorySpace", "DDR Vec Mat Left Right Acc Bias LeftScale RightScale ScalarLocal", start=0)
PadValue = enum.Enum("PadValue", "null zero max min", start=0)
PipeType = enum.Enum("PipeType", "MTE1 MTE2 MTE3 M V S FIX ALL", start=0)
TileLayout = enum.Enum("TileLayout", "none_box row_major col_major", start=0)
CompactMode = enum.Enum("CompactMode", "null normal", start=0)
SplitMode = enum.Enum("SplitMode", "NONE UP_DOWN LEFT_RIGHT", start=0)
AtomicType = enum.Enum("AtomicType", "None_ Add", start=0)
ScopeMode = enum.Enum("ScopeMode", "AUTO MANUAL", start=0)
Role = enum.Enum("Role", "Orchestrator SubWorker", start=0)
MaskPattern = enum.Enum("MaskPattern", "P0101 P1010 P0001 P0010 P0100 P1000 P1111", start=1)
CachePolicy = enum.Enum("CachePolicy", "DEFAULT BYPASS", start=0)
KernelType = enum.Enum("KernelType", "AIC AIV MIX", start=0)
SyncAllMode = enum.Enum("SyncAllMode", "HARD SOFT", start=0)
AccPhase = enum.Enum("AccPhase", "Unspecified Partial Final", start=0)
STPhase = enum.Enum("STPhase", "Unspecified Partial Final", start=0)


class Level(enum.Enum):
    """Where a function or a block runs, from one core outwards."""

    AIV = 0
    AIC = 1
    CORE_GROUP = 2
    CHIP_DIE = L2CACHE = 3
    CHIP = PROCESSOR = UMA = 4
    HOST = NODE = 5
    CLUSTER_0 = POD = 6
    CLUSTER_1 = CLOS1 = 7
    CLUSTER_2 = CLOS2 = 8
    GLOBAL = 9


PHASE_WORDS = {phase: phase.name.lower() for phase in (*AccPhase, *STPhase)}

__all__ = [
    "AccPhase",
    "AtomicType",
    "CachePolicy",
    "CompactMode",
    "FunctionType",
    "KernelType",
    "Level",
    "MaskPattern",
    "MemorySpace",
    "PadValue",
    "PipeType",
    "Role",
    "STPhase",
    "ScopeMode",
    "SplitMode",
    "SyncAllMode",
    "TensorLayout",
    "TileLayout",
]
