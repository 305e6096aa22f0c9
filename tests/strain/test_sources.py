"""Programs as users really keep them: in notebooks, and in files with odd bytes, names and folders."""

import runpy
import sys

import numpy as np
import pytest

import pypto

HINT = 'a "hint" */ ??/ %s </script> \\'
SOURCE = f"""import pypto.language as pl

@pl.jit
def 三倍(输入: pl.Tensor, int_: pl.Out[pl.Tensor], 位置: pl.Tensor):
    # */ #error a comment that ends in a backslash \\
    for 块 in pl.spmd(2, name_hint={HINT!r}):
        char = 输入[块 * 8 : 块 * 8 + 8, :] * 3.0  # */ \\
        pl.store(char, [块 * 8 + pl.read(位置, [0]), 0], int_)
"""
FORMS = {
    "CRLF and a BOM": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "GBK, declared": lambda text: ("# coding: gbk\n" + text.replace("\n\n", "\n", 1)).encode("gbk"),
}


def arguments(shift=0):
    return np.ones((16, 32), np.float32), np.zeros((16, 32), np.float32), np.array([shift], np.int32)


@pytest.mark.parametrize("form", FORMS)
def test_a_file_in_an_odd_folder(form, backend, compute, tmp_path):
    folder = tmp_path / 'my "模型" it\'s $(here) *'
    folder.mkdir()
    (file := folder / "层 1.py").write_bytes(FORMS[form](SOURCE))
    function = runpy.run_path(str(file))["三倍"]
    args = arguments()
    compute(function, *args, save_kernels_dir=str(folder / "out put"))
    assert (args[1] == 3).all()
    with pytest.raises(pypto.Error) as caught:
        compute(function, *arguments(shift=99))
    assert f"{file}:8" in str(caught.value) and "pl.store(char" in str(caught.value)


def test_notebook_cells(backend, monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("PYPTO_BACKEND", backend)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell(user_ns={"args": arguments()})
    for factor in (3.0, 5.0):  # the cell is edited, and run again
        shell.run_cell("%env A=1\n" + SOURCE.replace("3.0", str(factor)), store_history=True).raise_error()
        shell.run_cell("三倍(*args)", store_history=True).raise_error()
        assert (shell.user_ns["args"][1] == factor).all()
