"""An hour of play, watched for memory that grows: `python -m benchmarks.soak`."""
