"""Arrays in, arrays out: CPSNet, its kernels, the baseline, bundles and training."""
