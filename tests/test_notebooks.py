"""Runs each notebook from top to bottom, on a small scale."""

from pathlib import Path

import jax
import nbformat
import pytest
from matplotlib import pyplot

NOTEBOOKS = sorted(Path(__file__).resolve().parents[1].glob("notebooks/*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.long
def test_a_notebook_runs(path, lax_promotion, monkeypatch, tmp_path):
    monkeypatch.setenv("JAXSIM_QUICK", "1")
    # The first cell must never install into the tests' environment, even beside an idle GPU.
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.chdir(tmp_path)
    notebook, names = nbformat.read(path, 4), {}
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    with jax.numpy_rank_promotion("allow"):
        for cell in cells:
            exec(compile(cell.source, f"{path.name} {cell.id}", "exec"), names)
    pyplot.close("all")
    assert names["size"] == "quick"
    assert not any(cell.outputs for cell in cells)
