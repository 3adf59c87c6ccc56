from .blocks.options import set_options as set_options
from .estimators.covariance import ShrunkCovariance as ShrunkCovariance
from .estimators.covariance import shrink_covariance as shrink_covariance
from .estimators.variance import shrink_variance as shrink_variance
from .io.store import load as load
from .io.store import save as save
from .networks.partial_correlation import partial_correlation_network as partial_correlation_network
from .results.matrix import GeneMatrix as GeneMatrix
from .results.network import Network as Network
from .simulation import planted_edges as planted_edges
from .simulation import simulate as simulate

__version__: str
