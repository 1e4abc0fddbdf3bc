"""Inference at speed: a folded copy of a network, on fused CPU or GPU kernels."""
