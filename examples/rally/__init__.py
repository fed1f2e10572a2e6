"""A lap against the clock and five rivals. WASD or a pad drives, Space slides, and R rights the car."""
