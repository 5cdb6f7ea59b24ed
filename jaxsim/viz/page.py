"""The replay page: the viewer in `viewer/`, with its data, as one file that loads nothing else."""

import base64
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from string import Template

from jaxsim.viz import page_data
from jaxsim.viz.rollout import Rollout

VIEWER = Path(__file__).parent / "viewer"
SCRIPTS = ("data.js", "world.js", "charts.js", "panels.js", "player.js")


def page(rollouts: Sequence[Rollout]) -> str:
    """Names reach the page only as JSON with no markup in it, and only our own script may run."""
    script = '"use strict";\n' + "\n".join(map(_read, SCRIPTS))
    data = json.dumps(page_data.described(rollouts), separators=(",", ":"), allow_nan=False)
    return Template(_read("page.html")).substitute(
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=_read("style.css"),
        data=data.replace("<", "\\u003c"),
        script=script,
    )


def _read(name: str) -> str:
    return (VIEWER / name).read_text(encoding="utf-8")
