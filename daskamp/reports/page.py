"""One HTML page with a verdict and plots, which needs no network and no script."""

import base64
import io
import os
import warnings
from importlib import resources
from pathlib import Path
from typing import Any

from daskamp.errors import InputError
from daskamp.extras import require
from daskamp.reports import contents
from daskamp.reports.judging import verdict
from daskamp.reports.reasons import MARKS, Verdict
from daskamp.reports.study import Study
from daskamp.storage.files import located
from daskamp.storage.folders import PathLike
from daskamp.storage.single_files import checked_file, drafted

# Inches. A plot this narrow can still be read on a phone.
_LEAD_SIZE, _SIZE, _DPI = (4.8, 3.3), (4.2, 2.8), 200


def report(
    model: Any, path: PathLike, data: Any = None, *, shape: Any = None, style: str | None = None,
    overwrite: bool = False, columns: Any = None, cutting: Any = None,
) -> Verdict:  # fmt: skip
    """Write the page for a fitted model, a `Recovery` or a result store, and return its verdict.

    With `data`, it also shows the residuals of a bounded set of their samples. `shape` and `style`
    are those of `plot_atoms`. A file that exists is replaced only with `overwrite=True`.
    `columns` names the three of a completion's table. `cutting` is the command line's way to cut
    data into samples: in Python, pass what `daskamp.read` returns.
    """
    require("matplotlib", "report")
    jinja = require("jinja2", "report").Environment(autoescape=True, trim_blocks=True)
    paths = {"Model": model, "Data": data}
    sources = {
        name: os.fspath(one) for name, one in paths.items() if isinstance(one, str | os.PathLike)
    }
    target = _checked_page(path, list(sources.values()), overwrite)
    study = Study(model, data, columns, cutting)
    panels = contents.panels(study, shape, style)
    sizes = [_LEAD_SIZE] + [_SIZE] * (len(panels) - 1)
    figures = [_figure(study, *pair) for pair in zip(panels, sizes, strict=True)]
    found = verdict(study)
    page = jinja.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    text = page.render(
        title=contents.TITLES[study.kind],
        # A page gets passed around, and a whole path or URL may hold private names or keys.
        sources={name: _last_name(source) for name, source in sources.items()},
        facts=contents.facts(study),
        verdict=found,
        marks=MARKS,
        figures=figures,
    )
    with drafted(target) as draft:
        draft.write_text(text, "utf-8", errors="replace")
    return found


def _checked_page(path: PathLike, sources: list[str], overwrite: bool) -> Path:
    if "://" in os.fspath(path):
        raise InputError(f"A report is written to a local file, not to {path}.")
    inputs = [file for source in sources for file in located(source)[0]]
    return checked_file(path, [".html", ".htm"], overwrite, inputs)


def _last_name(source: str) -> str:
    return Path(source.partition("?")[0] if "://" in source else source).name or source


def _figure(study: Study, panel: contents.Panel, size: tuple[float, float]) -> dict[str, Any]:
    figure = require("matplotlib.figure", "report").Figure(size, _DPI, layout="constrained")
    panel.plot(study, figure.subplots())
    png = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # an id may be in any script
        figure.savefig(png, format="png", dpi=_DPI, facecolor="white", metadata={"Software": None})
    width, height = (round(side * _DPI) for side in size)
    encoded = base64.b64encode(png.getvalue()).decode()
    return {**panel._asdict(), "png": encoded, "width": width, "height": height}
