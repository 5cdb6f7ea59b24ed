"""Checks the nested lists and dicts of a log file against a description of its format."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from jaxsim.errors import InputError


class Part(BaseModel):
    """A part of a document. Keys that it does not name are passed over, and ids become text."""

    model_config = ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False)


P = TypeVar("P", bound=Part)


def parse_document(model: type[P], given: Any, what: str) -> P:
    """Returns `given` as a `model`, or raises an error that says where it is not `what`."""
    if not isinstance(given, dict):
        raise InputError(f"it is no {what}, but a {type(given).__name__}")
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        place = ".".join(map(str, first["loc"]))
        if first["type"] == "missing":
            raise InputError(f"it is no whole {what}: {place} is missing") from None
        cause = "input should be a dict" if first["type"] == "model_type" else first["msg"]
        raise InputError(f"{place} is wrong: {cause[0].lower()}{cause[1:]}") from None
