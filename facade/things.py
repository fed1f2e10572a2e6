"""`sr.things`: actions, weapons, items, movement, parts and turrets. The `Things` plugin runs them."""

from serried.assets.kits import Kit
from serried.systems.things.actions import Acted, Actor, Cancel, Command, Interactor, Outcome, Urgency
from serried.systems.things.ancestry import base_of
from serried.systems.things.emitters import Spawned, Spawner, Thruster
from serried.systems.things.explosions import Blast, Breakable, Explosive
from serried.systems.things.guns import Fired, Gun
from serried.systems.things.health import Damage, Death, Died, Health, Team
from serried.systems.things.items import Handle, Handled, Inventory, Item, Refusal, Verb, items_of
from serried.systems.things.movement import Drive, Flyer, Hover, Walker
from serried.systems.things.parts import Detached, Part, Socket, attach, detach, free_sockets
from serried.systems.things.plugin import Things
from serried.systems.things.projectiles import Hitscan, Projectile, Struck
from serried.systems.things.routes import Ending, Route, RouteFollower
from serried.systems.things.swivels import Aim, Swivel
from serried.systems.things.turrets import AutoFire, Targeting
from serried.systems.things.vehicles import Vehicle, Wheel

__all__ = [
    "Acted",
    "Actor",
    "Aim",
    "AutoFire",
    "Blast",
    "Breakable",
    "Cancel",
    "Command",
    "Damage",
    "Death",
    "Detached",
    "Died",
    "Drive",
    "Ending",
    "Explosive",
    "Fired",
    "Flyer",
    "Gun",
    "Handle",
    "Handled",
    "Health",
    "Hitscan",
    "Hover",
    "Interactor",
    "Inventory",
    "Item",
    "Kit",
    "Outcome",
    "Part",
    "Projectile",
    "Refusal",
    "Route",
    "RouteFollower",
    "Socket",
    "Spawned",
    "Spawner",
    "Struck",
    "Swivel",
    "Targeting",
    "Team",
    "Things",
    "Thruster",
    "Urgency",
    "Vehicle",
    "Verb",
    "Walker",
    "Wheel",
    "attach",
    "base_of",
    "detach",
    "free_sockets",
    "items_of",
]
