"""What counts as comfortable driving. The speed tables are compiled from these."""

CORNERING = 2.5  # m/s² sideways
BRAKING = 2.0  # m/s²
SMOOTHING_TIME = 1.0  # seconds over which a car rounds a corner of the centreline
LANE_CHANGE_SPEED = 0.9  # m/s sideways
PIVOT = 1.0  # metres behind its centre that a traffic vehicle turns about
