import os
from pathlib import Path

# Compiled code stays out of the user's cache, and lasts from one run of the tests to the next.
os.environ.setdefault("SERRIED_CACHE_DIR", str(Path(__file__).parent.parent / ".pytest_cache" / "kernels"))
