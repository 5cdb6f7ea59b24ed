import numpy as np
from PIL import Image

import jaxsim
from jaxsim import viz
from jaxsim.training.watching import record
from jaxsim.viz import pictures, scenery


def test_the_map_picture_has_the_roads_area_with_north_up(tmp_path):
    builder = jaxsim.RoadBuilder()
    builder.road("wide", (0, 900), lanes=4, lane_width=5).straight(1000)
    builder.road("narrow", lane_width=10).straight(500)
    viz.save_map_picture(jaxsim.load_map(builder.build()), tmp_path / "map.png")
    paved = (np.asarray(Image.open(tmp_path / "map.png")).sum(axis=2) < 450)[:-45]
    north = paved[: len(paved) // 2].sum() / ((pictures.PICTURE_SIDE - 60) / 1030) ** 2
    assert 0.95 < north / (20 * 1000) < 1.08


def test_a_clip_follows_the_car_to_the_end_of_its_episode(tmp_path):
    env = jaxsim.make("loop", max_steps=12)
    viz.save_clip(env.road, record(env, "autopilot"), tmp_path / "clip.gif")
    with Image.open(tmp_path / "clip.gif") as clip:
        assert clip.n_frames == 13 and clip.info["duration"] == 100
        for frame, colour in ((5, pictures.AGENT), (12, pictures.FINISHED)):
            clip.seek(frame)
            pixels = np.asarray(clip.convert("RGB"), int)
            assert np.abs(pixels[210, 280] - colour).max() < 20
            assert (np.abs(pixels - scenery.ASPHALT).max(axis=2) < 20).mean() > 0.05
