"""What every reader of maps, logs and demand shares: files, values, limits and reports."""
