"""Reads and checks TOML settings, and finds the files that ship with the package."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic

from jaxsim.errors import InputError, unknown_name
from jaxsim.files import as_path, open_file

Model = TypeVar("Model", bound=pydantic.BaseModel)
NonNegative = Annotated[float, pydantic.Field(ge=0, le=1000)]
Metres = Annotated[float, pydantic.Field(gt=0, le=100000)]
Coordinate = Annotated[float, pydantic.Field(ge=-1e7, le=1e7)]

MAX_TOML_BYTES = 4 << 20
# tomllib's time and memory grow with the square of the parts in a dotted key.
ENDLESS_KEY = re.compile(r"""(\.[ \t]*+([\w-]++|"([^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")


class Settings(pydantic.BaseModel):
    """A table of settings: fixed once made, hashable if its values are, and with no stray keys."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True
    )

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            raise _to_input_error(error) from None

    # Pydantic then validates a nested table itself, and its error keeps the whole path of keys.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise unknown_name("key", key, cls.model_fields)
        return given


def validate(model: type[Model], values: Any) -> Model:
    """Returns `values` as a `model`, or raises an `InputError` that names the first bad key."""
    try:
        return model.model_validate(values)
    except pydantic.ValidationError as error:
        raise _to_input_error(error) from None


def _to_input_error(error: pydantic.ValidationError) -> InputError:
    fault = error.errors()[0]
    key = ".".join(str(part) for part in fault["loc"] if isinstance(part, str))
    if fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
    elif fault["type"] == "missing":
        cause = "this key is required"
    else:
        cause = f"{fault['msg'][0].lower()}{fault['msg'][1:]}, not {fault['input']!r:.80}"
    return InputError(f"{key}: {cause}" if key else cause)


def check_version(values: Mapping[str, Any], newest: int) -> None:
    """Refuses a file whose format version is unknown. One that states none is of version 1."""
    if type(version := values.get("version", 1)) is not int or not 1 <= version <= newest:
        raise InputError(
            f"format version {version!r} is unknown; this release reads up to {newest}"
        )


def read_toml(path: Path) -> dict[str, Any]:
    """Reads a TOML file, and raises any fault as an `InputError` that names the file."""
    try:
        with open_file(path) as file:
            return parse_toml(file.read(MAX_TOML_BYTES + 1))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from None
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def parse_toml(content: bytes) -> dict[str, Any]:
    """Parses the bytes of a TOML file, and refuses any that are too long or too deeply nested."""
    if len(content) > MAX_TOML_BYTES:
        raise InputError(f"a TOML file can hold at most {MAX_TOML_BYTES >> 20} MB")
    try:
        text = content.decode(json.detect_encoding(content))  # UTF-8, or as a byte-order mark says
        if ENDLESS_KEY.search(text):
            raise RecursionError
        return tomllib.loads(text)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8; save a TOML file as UTF-8") from None
    except RecursionError:
        raise InputError("its keys or lists are nested too deeply") from None
    except ValueError as error:
        raise InputError(f"not valid TOML ({error})") from None


def is_toml(source: object) -> bool:
    """Says whether `source` is a path that ends in `.toml`."""
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".toml"


def is_bare_name(source: object) -> bool:
    """Says whether `source` reads as the name of something built in, and not as a file."""
    return isinstance(source, str) and not Path(source).suffix and not as_path(source).is_file()


def find_shipped(folder: str) -> dict[str, Path]:
    """Returns the built-in TOML files in the folder `envs` or `training`, by name."""
    package = Path(__file__).parent
    data = package / "_data"  # only a wheel has it; a checkout is read where it is edited
    root = (data if data.is_dir() else package.parent) / folder
    return {
        path.relative_to(root).with_suffix("").as_posix(): path for path in root.rglob("*.toml")
    }


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `base` with `changes` made. A table that both have is updated key by key."""
    result = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merge(result[key], value) if both_tables else value
    return result


def to_dotted(table: Any) -> Any:
    """Turns `{"a": {"b": 1}}` into `{"a.b": 1}`. TOML reads an unquoted `a.b = 1` as the first."""
    if not isinstance(table, Mapping):
        return table
    flat: dict[str, Any] = {}
    for key, value in table.items():
        inner = to_dotted(value) if isinstance(value, Mapping) else None
        flat |= {key: value} if inner is None else {f"{key}.{k}": x for k, x in inner.items()}
    return flat


def as_list(value: Any) -> Any:
    """Returns a list or a tuple as it is, and anything else as a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def flatten_lists(value: Any) -> list[Any]:
    """Returns the items of lists within lists, or one item as a list of one."""
    is_list = isinstance(value, list | tuple)
    return [x for item in value for x in flatten_lists(item)] if is_list else [value]


def as_pair(value: Any) -> Any:
    """Returns one number as a pair of it, and anything else as it is."""
    return (value, value) if isinstance(value, int | float) else value


def check_order(pair: tuple[float, float]) -> tuple[float, float]:
    """Refuses a range whose lowest value is above its highest."""
    if pair[0] > pair[1]:
        raise ValueError(f"a range is [lowest, highest], not {list(pair)}")
    return pair


# With these, a setting of two numbers is [lowest, highest], and one number stands for both.
AS_RANGE = (pydantic.BeforeValidator(as_pair), pydantic.AfterValidator(check_order))
