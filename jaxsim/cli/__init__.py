"""The `jaxsim` command."""

import json
import sys
from collections.abc import Sequence

from jaxsim.cli.arguments import parser
from jaxsim.cli.output import show
from jaxsim.errors import InputError

__all__ = ["main"]


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        options = parser().parse_args(arguments)
        result = options.command(options)
    except (InputError, OSError) as error:
        print(f"jaxsim: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("jaxsim: interrupted", file=sys.stderr)
        return 130
    if options.json:
        print(json.dumps(result))
    else:
        show(result)
    return 0
