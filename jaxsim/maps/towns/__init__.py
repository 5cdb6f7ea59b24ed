"""Maps that are generated from a seed."""
