"""Made-up scenes of the size and kind of Waymo's, for when no data set is at hand."""

from jaxsim.logs.made_up.scenes import make_scene
