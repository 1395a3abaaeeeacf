"""How PyTensor is set up while it works on our graphs, whatever users have set for their own."""

import contextlib
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator

from tva_bayes.common.cache import cache_folder


@contextlib.contextmanager
def pytensor_settings() -> Iterator[None]:
    """Enter it before importing PyTensor, which insists on a folder that it can write to."""
    flags, home = os.environ.get("PYTENSOR_FLAGS", ""), os.path.expanduser("~")  # noqa: PTH111
    if "pytensor" not in sys.modules and "compiledir" not in flags and not os.access(home, os.W_OK):
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={cache_folder() / 'pytensor'}"
    import pytensor

    with (
        tempfile.TemporaryDirectory() as sources,  # PyTensor would leave hundreds of files behind.
        pytensor.config.change_flags(floatX="float64", generated_src_dir=sources),
        warnings.catch_warnings(),
    ):
        # Numba has its own BLAS, and a loop that is not fused is only a little slower.
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS|Loop fusion failed")
        yield
