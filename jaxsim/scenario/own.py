"""Finds a user's own parts among a scenario's keys, imports them, and names them in a file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jaxsim import config
from jaxsim.errors import InputError
from jaxsim.maps.builtin import is_builtin_map
from jaxsim.maps.collection import is_towns
from jaxsim.own_parts import OwnPart, is_reference, make_missing_error, name_part
from jaxsim.scenario.parts import is_built_in

Key = tuple[str | int, ...]  # such as ("sensors", "radar"), or ("map", 2) in a list
Parts = dict[Key, OwnPart]

OF_A_GROUP = (("action",), ("dynamics",), ("sensors", "*"))
# Where a part can stand. A star is any name.
PLACES = (
    *(("map",), ("tracks",), ("traffic", "policy"), *OF_A_GROUP),
    *((table, "*") for table in ("reward_terms", "sources", "hooks")),
    *(("groups", "*", *place) for place in OF_A_GROUP),
)


def find_own_parts(values: Mapping[str, Any]) -> dict[Key, Any]:
    """Returns each object or `module:name` among a scenario's keys."""
    found: dict[Key, Any] = {}
    replace_own_parts(values, found.setdefault)
    return found


def replace_own_parts(values: Any, change: Callable[[Key, Any], Any], key: Key = ()) -> Any:
    """Returns a scenario's keys with `change(key, part)` in the place of each own part."""
    place = tuple(x for x in key if not isinstance(x, int))
    fitting = [x for x in PLACES if all(a in (b, "*") for a, b in zip(x, place, strict=False))]
    if isinstance(values, Mapping) and any(len(x) > len(place) for x in fitting):
        return {k: replace_own_parts(x, change, (*key, str(k))) for k, x in values.items()}
    if not any(len(x) == len(place) for x in fitting):
        return values
    if isinstance(values, list | tuple) and key[0] in ("map", "tracks"):
        return [replace_own_parts(x, change, (*key, n)) for n, x in enumerate(values)]
    return change(key, values) if _is_own(key, values) else values


def import_own_parts(
    values: Mapping[str, Any], overrides: Mapping[str, Any], known: Parts | None
) -> tuple[dict[str, Any], dict[str, Any], Parts]:
    """Returns a file's keys and their overrides with the parts imported, and those parts.

    Args:
        known: None for a file that may import its parts. A run folder's may not, and takes each
            from the overrides, or else from these.
    """
    in_force, asked = find_own_parts(config.merge(values, overrides)), find_own_parts(overrides)
    parts: Parts = {}
    for key, given in in_force.items():
        if known is None or key in asked:
            parts[key] = _load(key, given)
        elif key in known:
            parts[key] = OwnPart(name_part(given), known[key].value)
        else:
            raise make_missing_error(format_key(key), name_part(given))

    def substitute(key: Key, given: Any) -> Any:
        return parts[key].value if key in parts else given

    return replace_own_parts(values, substitute), replace_own_parts(overrides, substitute), parts


def refuse_unasked(stored: Mapping[str, Any], overrides: Mapping[str, Any]) -> None:
    """Refuses a stored scenario that names a part which the `overrides` do not replace."""
    asked = find_own_parts(overrides)
    for key, part in find_own_parts(config.merge(stored, overrides)).items():
        if key not in asked:
            raise make_missing_error(format_key(key), name_part(part))


def write_names(table: dict[str, Any], parts: Parts) -> None:
    """Puts each part's name in its place in a scenario that has been dumped."""
    for (*above, last), part in parts.items():
        within: Any = table
        for key in above:
            if isinstance(within[key], tuple):
                within[key] = list(within[key])
            within = within[key]
        within[last] = part.name


def format_key(key: Key) -> str:
    """Returns a key as `--set` spells it."""
    return ".".join(x for x in key if isinstance(x, str))


def _is_own(key: Key, part: Any) -> bool:
    if isinstance(part, str):
        if is_reference(part) and key[0] in ("map", "tracks", "traffic"):
            return not (is_builtin_map(part) or is_towns(part) or Path(part).exists())
        return is_reference(part)
    if part is None or isinstance(part, Mapping | list | tuple | int | float | Path):
        return False
    return not is_built_in(part, str(key[-1]) if "sensors" in key[-2:-1] else None)


def _load(key: Key, given: Any) -> OwnPart:
    try:
        part = OwnPart.load(given)
    except InputError as error:
        raise InputError(f"{format_key(key)}: {error}") from None
    is_maker = isinstance(given, str) and key[0] in ("map", "tracks") and callable(part.value)
    return OwnPart(part.name, part.value()) if is_maker else part
