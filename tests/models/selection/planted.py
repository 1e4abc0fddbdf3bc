"""A table whose right features are known."""

import numpy as np


def planted(rows, noise=20, seed=0):
    """Columns by name, and three classes that depend on a, b, c, and on x and y only together."""
    rng = np.random.default_rng(seed)
    columns = {name: rng.normal(size=rows) for name in ("a", "b", "c", "x", "y")}
    a, b, c, x, y = columns.values()
    logits = np.column_stack([np.zeros(rows), 3 * (a + np.sign(x * y)), 3 * (b - c)])
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(1)
    columns |= {"a-copy": 5 * a + 2, "b-blurred": b + rng.normal(size=rows) / 2}
    columns |= {f"noise-{k}": rng.normal(size=rows) for k in range(noise)}
    return columns, labels
