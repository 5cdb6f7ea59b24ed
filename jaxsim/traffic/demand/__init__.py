"""Reads and routes the traffic that a file asks for: who departs when, and by which roads."""
