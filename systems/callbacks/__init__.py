"""Objects with methods that the engine calls for an entity: triggers, state machines and scripts."""

from serried.systems.callbacks.machines import Machine, StateMachines
from serried.systems.callbacks.scripts import Script, Scripts, wait, wait_until
from serried.systems.callbacks.triggers import Collision, Triggers

__all__ = ["Collision", "Machine", "Script", "Scripts", "StateMachines", "Triggers", "wait", "wait_until"]
