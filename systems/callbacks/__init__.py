"""Objects with methods that the engine calls for an entity: triggers and state machines."""

from serried.systems.callbacks.machines import Machine, StateMachines
from serried.systems.callbacks.triggers import Collision, Triggers

__all__ = ["Collision", "Machine", "StateMachines", "Triggers"]
