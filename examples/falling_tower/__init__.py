"""A tower of voxels falls when its base is blown away. Drag to look; right-click to blow more holes."""
