"""James-Stein shrinkage methods for gene expression, on xarray, Dask and Zarr.

Public names load on first use, so that importing the package costs nothing. ``__init__.pyi`` lists them.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
