"""NumPy's namespace and the Array API's, with the arrays on a server.

    import tensorwire.numpy as np

    x = np.linspace(0, 1, 10**9)                # Takes no memory, here or there.
    area = float(np.mean(np.sqrt(1 - x * x)))   # One call, and one pass.

Ufuncs, dtypes and constants are NumPy's own. A function that is imported by name below makes arrays.
The others come from `implements`, by way of `_namespace`.
"""

# ruff: noqa: F401 - each import defines names of this module.

from .._array import RemoteArray as ndarray
from . import (
    _assembling,
    _bits,
    _calculus,
    _composites,
    _convolution,
    _counting,
    _covariance,
    _diagonals,
    _einsum,
    _elementwise,
    _histograms,
    _joins,
    _memory,
    _namespace,
    _nans,
    _numbers,
    _padding,
    _placing,
    _polynomials,
    _products,
    _quantiles,
    _rearranging,
    _repeating,
    _sets,
    _sorting,
    _statistics,
    _taking,
    _ufunc_methods,
    fft,
    linalg,
)
from ._applying import ndenumerate, vectorize
from ._conversion import array, asarray, ascontiguousarray, asfortranarray, from_dlpack
from ._conversion import asarray as asanyarray
from ._creation import (
    arange,
    eye,
    full,
    full_like,
    identity,
    linspace,
    meshgrid,
    ones,
    ones_like,
    zeros,
    zeros_like,
)
from ._creation import zeros as empty
from ._creation import zeros_like as empty_like
from ._files import fromfile, fromiter, load, loadtxt
from ._grids import (
    bartlett,
    blackman,
    c_,
    diag_indices,
    fromfunction,
    geomspace,
    hamming,
    hanning,
    indices,
    kaiser,
    logspace,
    mgrid,
    ogrid,
    r_,
    tri,
    tril_indices,
    triu_indices,
)
from ._inspection import Info as __array_namespace_info__
from ._numbers import isscalar
from ._rearranging import unstack
from ._statistics import cumulative_prod, cumulative_sum

__array_api_version__ = "2025.12"
__getattr__, __dir__ = _namespace.mirror(__name__, "numpy", on_demand=("lib", "random", "special"))
