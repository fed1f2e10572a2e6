from examples._launch import launch
from examples.voxel_world.area import Overground

launch("Serried voxel world", Overground, Overground)
