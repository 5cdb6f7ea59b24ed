"""Traffic signals and speed signs: their programs, and the judging of red lights."""
