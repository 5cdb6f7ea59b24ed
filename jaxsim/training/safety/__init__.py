"""Safety tests: a driver on every case of a script, and a search for the cases that it fails."""
