"""Tells vehicles on a bridge from those beneath it."""

from jaxtyping import Array, Bool, Int

DECK_BITS = 12


def on_different_levels(
    deck: Int[Array, "*#batch"], other: Int[Array, "*#batch"]
) -> Bool[Array, "*batch"]:
    """True for two different decks of one overpass site."""
    difference = deck ^ other
    return (difference > 0) & (difference < 1 << DECK_BITS)
