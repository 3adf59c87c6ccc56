"""Speed, memory and calibration. Run one as ``python -m benchmarks.NAME``; see docs/performance.md."""

import os

# These pin OpenBLAS to older kernels on some machines. Both sides of a comparison run without them.
for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)
