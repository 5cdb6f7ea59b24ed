"""Tells vehicles on a bridge from those beneath it."""

from jaxtyping import Array, Bool, Int

DECK_BITS = 12


def on_different_levels(
    deck: Int[Array, "*#batch"], other: Int[Array, "*#batch"]
) -> Bool[Array, "*batch"]:
    """Says whether two decks are different levels of the same overpass."""
    difference = deck ^ other
    return (difference > 0) & (difference < 1 << DECK_BITS)
