"""Turns the map of a logged scene into a lane graph."""

from jaxsim.logs.scene import MapFile, VectorMap
from jaxsim.maps.graph import LaneGraph


def build_scene_graph(map: VectorMap | MapFile, vehicle_class: str = "passenger") -> LaneGraph:
    """Returns the lanes that `vehicle_class` may use, in the coordinates of the scene's tracks.

    It issues no warnings. What there is to say is in the graph's `warnings`, `derived` and
    `ignored`.
    """
    # These need shapely and SciPy, which a map from the cache does not wait for.
    from jaxsim.maps.formats.logged import files, network

    if isinstance(map, MapFile):
        return files.read_map_file(map, vehicle_class)
    return network.build_graph(map, vehicle_class)
