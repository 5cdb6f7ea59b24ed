"""Envs in the forms that other libraries take. Each module imports its library, so none is here."""

__all__: list[str] = []
