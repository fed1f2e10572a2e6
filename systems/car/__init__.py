"""Cars: a body on wheels that are bodies too, held by `WheelJoint`s which one system steers and drives."""

from serried.systems.car.assembly import add_wheels, place_cars
from serried.systems.car.components import Car, CarWheel
from serried.systems.car.plugin import Cars

__all__ = ["Car", "CarWheel", "Cars", "add_wheels", "place_cars"]
