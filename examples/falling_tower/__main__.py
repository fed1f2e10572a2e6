from examples._launch import launch
from examples.falling_tower.area import Demolition

launch("Serried falling tower", Demolition, Demolition)
