"""Walk, dig and build in an endless world. It is all there again the next time.

Click to take the mouse. WASD walks, Shift sprints and Space jumps. The left button digs and the right one
builds; the digits or the wheel choose with what. Escape frees the mouse.
"""
