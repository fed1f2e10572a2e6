from examples._launch import launch
from examples.overworld.area import Hills

launch("Serried overworld", Hills, Hills)
