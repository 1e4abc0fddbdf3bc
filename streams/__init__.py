"""Windows, diagnoses and incidents as state machines, and the drivers that feed them."""
