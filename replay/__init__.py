"""Archives and the simulated testbed, paced into topic traffic."""
