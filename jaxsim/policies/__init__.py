"""Networks, and the policies that are stored with their weights."""
