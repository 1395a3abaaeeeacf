"""The likelihood as PyTensor Ops and as a PyMC distribution."""

from tva_bayes.ops.distribution import TVAReport
from tva_bayes.ops.graphs import EncodingProbability, encoding_probability, report_logp
from tva_bayes.ops.kernels import ReportLogp

__all__ = ["EncodingProbability", "ReportLogp", "TVAReport", "encoding_probability", "report_logp"]
