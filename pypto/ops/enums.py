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
Level = enum.Enum("Level", "AIV AIC CORE_GROUP CHIP_DIE CHIP HOST CLUSTER_0 CLUSTER_1 CLUSTER_2 GLOBAL", start=0)
CachePolicy = enum.Enum("CachePolicy", "DEFAULT BYPASS", start=0)
KernelType = enum.Enum("KernelType", "AIC AIV MIX", start=0)
SyncAllMode = enum.Enum("SyncAllMode", "HARD SOFT", start=0)
AccPhase = enum.Enum("AccPhase", "Unspecified Partial Final", start=0)
STPhase = enum.Enum("STPhase", "Unspecified Partial Final", start=0)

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
