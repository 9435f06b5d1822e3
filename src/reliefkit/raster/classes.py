"""The land-cover classes, as every raster of classes stores them."""

from enum import IntEnum


class Cover(IntEnum):
    OTHER = 0
    GROUND = 1
    LOW_VEGETATION = 2
    BUILDING = 3
    WATER = 4
    ROAD = 5
    TREE = 6
    UNLABELLED = 7

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


FLAT = (Cover.GROUND, Cover.LOW_VEGETATION, Cover.WATER, Cover.ROAD)

COLOURS = {
    Cover.OTHER: (204, 121, 167),
    Cover.GROUND: (222, 203, 164),
    Cover.LOW_VEGETATION: (166, 216, 120),
    Cover.BUILDING: (213, 94, 0),
    Cover.WATER: (0, 114, 178),
    Cover.ROAD: (110, 110, 110),
    Cover.TREE: (0, 104, 72),
    Cover.UNLABELLED: (255, 255, 255),
}

NO_AND_YES = {0: (235, 235, 235), 1: (215, 70, 50)}
