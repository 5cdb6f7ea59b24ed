"""Reads `.osm` files: Lanelet2 where they hold lanelets, and otherwise plain OpenStreetMap.

The tags are interpreted here, for one vehicle class. netconvert then lays out lanes and junctions.
"""

from jaxsim.maps.formats.osm.reader import read
