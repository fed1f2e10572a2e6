"""Travel between landmarks on rolling hills. The digits choose where to go; left alone, it makes a tour."""
