"""Cars: a body on wheels that are bodies too, held by `WheelJoint`s which one system steers and drives."""

from serried.systems.vehicle.assembly import add_wheels, place_vehicles
from serried.systems.vehicle.components import Vehicle, Wheel
from serried.systems.vehicle.plugin import Vehicles

__all__ = ["Vehicle", "Vehicles", "Wheel", "add_wheels", "place_vehicles"]
