"""A module that gin files import."""

from batch_rl.learning.torsos import ConvTorso as ConvTorso
from batch_rl.learning.torsos import DenseTorso as DenseTorso
from batch_rl.learning.torsos import ImpalaTorso as ImpalaTorso
from batch_rl.learning.torsos import NormalizedConvTorso as NormalizedConvTorso
