"""Scripted actors: the scripts that TOML and OpenSCENARIO become, and the source that plays one."""
