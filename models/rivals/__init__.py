"""The papers' other models, and CPSNet's ablations."""
