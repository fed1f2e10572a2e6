from examples._launch import launch
from examples.maze.art import ACTIONS
from examples.maze.level import Level
from examples.maze.menus import Title

launch("Maze", Title, lambda: Level(Title), bindings=ACTIONS)
