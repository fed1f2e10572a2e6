from examples._launch import launch
from examples.rally.race import BINDINGS, Race

launch("Serried rally", Race, Race, bindings=BINDINGS)
