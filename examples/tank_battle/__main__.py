import sys

from examples._launch import launch
from examples.tank_battle import online
from examples.tank_battle.battle import Battle
from examples.tank_battle.menus import Title
from examples.tank_battle.rules import BINDINGS, Setup

given, others = online.OPTIONS.parse_known_args()
if len(others) < len(sys.argv) - 1 or {"-h", "--help"}.intersection(others):
    online.main()
else:
    launch("Tank battle", Title, lambda: Battle(Setup(), Title), bindings=BINDINGS)
