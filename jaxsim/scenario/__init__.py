"""The keys of a scenario, and how a model is built from them."""
