from examples._launch import launch
from examples.tank_battle.battle import Battle
from examples.tank_battle.menus import Title
from examples.tank_battle.rules import BINDINGS, Setup

launch("Tank battle", Title, lambda: Battle(Setup(), Title), bindings=BINDINGS)
