"""The buffers, pipelines and draw calls that a frame is made of. Importing its modules imports wgpu."""
