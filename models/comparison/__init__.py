"""Any set of models on one split: what each gets right, and what it costs."""
