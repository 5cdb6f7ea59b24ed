"""Pictures of maps, and clips of episodes."""

from jaxsim.viz.pictures import save_clip, save_map_picture, save_state_picture

__all__ = ["save_clip", "save_map_picture", "save_state_picture"]
