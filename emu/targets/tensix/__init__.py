"""The Tenstorrent family. Three kernels on each worker, and the networks between them."""
